//! The operator's settings once they are checked, and what one session has used of them.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;

use crate::{
    Allowance, Destination, Host, Network, NetworkError, Rule,
    rule::WEB_PORTS,
    secret::Secret,
    settings::Resolver,
    tls::{Authority, Trust},
};

/// Guests are given addresses from here on for listed names. The range is reserved for benchmarks, and never routed.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MAX_NAMES: usize = 4096;
const BLOCKS_IN_A_SESSION: u64 = 10;

#[derive(Clone, Copy)]
pub(crate) enum Use {
    Connections,
    Requests,
    Sent,
    Received,
}

/// What is left of an [`Allowance`], by [`Use`].
pub(crate) struct Remainder([AtomicU64; 4]);

impl Remainder {
    pub fn of(limits: [u64; 4]) -> Self {
        Self(limits.map(AtomicU64::new))
    }

    pub fn left(&self, what: Use) -> u64 {
        self.0[what as usize].load(Relaxed)
    }

    /// Returns whether there was so much.
    pub fn take(&self, what: Use, amount: u64) -> bool {
        let before = self.0[what as usize]
            .fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_sub(amount)));
        before.is_ok_and(|it| it >= amount)
    }
}

fn limits(set: Allowance, usual: [u64; 4]) -> [u64; 4] {
    let set = [set.connections, set.requests, set.sent, set.received];
    std::array::from_fn(|index| set[index].unwrap_or(usual[index]))
}

/// Settings that can be used.
pub struct Policy {
    rules: Vec<Rule>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) resolver: Option<Resolver>,
    pub(crate) proxy: Matcher,
    pub(crate) trust: Trust,
    pub(crate) authority: Authority,
    pub(crate) for_block: [u64; 4],
    pub(crate) for_session: [u64; 4],
}

impl Policy {
    /// `None` if nothing is listed. It reads the secrets and the proxy from the host's variables.
    pub fn new(network: Network) -> Result<Option<Arc<Self>>, NetworkError> {
        let secrets = (network.secrets.iter())
            .map(|(name, host)| Secret::new(name, host, network.values.get(name), &network.allow));
        let secrets = secrets.collect::<Result<_, _>>()?;
        if network.allow.is_empty() {
            return Ok(None);
        }
        let proxy = (network.proxy.as_ref()).map_or_else(Matcher::from_env, |url| {
            Matcher::builder().all(url.clone()).build()
        });
        if network.proxy.is_some_and(|it| !it.is_empty())
            && proxy
                .intercept(&Uri::from_static("https://a.example"))
                .is_none()
        {
            return Err(NetworkError::Proxy);
        }
        let for_block = limits(network.block, [1000, 10_000, 64 << 20, 1 << 30]);
        Ok(Some(Arc::new(Self {
            rules: network.allow,
            secrets,
            resolver: network.resolver,
            proxy,
            trust: Trust::new(network.certificates.as_deref())?,
            authority: Authority::new().map_err(|error| NetworkError::Tls(error.to_string()))?,
            for_block,
            for_session: limits(
                network.session,
                for_block.map(|it| it.saturating_mul(BLOCKS_IN_A_SESSION)),
            ),
        })))
    }

    /// Each rule as text.
    pub fn listed(&self) -> Vec<String> {
        self.rules.iter().map(Rule::to_string).collect()
    }

    /// Each secret's name, and where it may go.
    pub fn secrets(&self) -> Vec<(String, String)> {
        self.secrets
            .iter()
            .map(|it| (it.name.clone(), it.place.to_string()))
            .collect()
    }

    /// The variables that blocks get in the secrets' place.
    pub fn placeholders(&self) -> impl Iterator<Item = (String, String)> {
        self.secrets
            .iter()
            .map(|it| (it.name.clone(), it.placeholder.clone()))
    }

    /// The certificate, as PEM, that guests must trust since the gateway ends their TLS.
    pub fn certificate(&self) -> &str {
        &self.authority.pem
    }

    /// The destinations that are listed one by one.
    pub fn destinations(&self) -> impl Iterator<Item = Destination> {
        self.rules.iter().flat_map(Rule::destinations)
    }

    /// Whether a block may connect there.
    pub fn lists(&self, to: &Destination) -> bool {
        self.rules_for(to).next().is_some()
    }

    pub(crate) fn rules_for(&self, to: &Destination) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |it| it.covers(to))
    }

    /// What a connection to `to` may call its peer. A guest finds `localhost` by itself, and connects to the address.
    pub(crate) fn names_of(&self, to: &Destination) -> Vec<Host> {
        let local = Destination {
            host: Host::Name("localhost".into()),
            port: to.port,
        };
        let alias = (to.host.is_loopback() && self.lists(&local)).then_some(local.host);
        [to.host.clone()].into_iter().chain(alias).collect()
    }

    pub(crate) fn secrets_for(&self, to: &Destination) -> Vec<&Secret> {
        let names = self.names_of(to);
        let is_bound = |it: &&Secret| {
            it.place.port.is_none_or(|port| port == to.port)
                && names.iter().any(|name| it.place.has_host(name))
        };
        self.secrets.iter().filter(is_bound).collect()
    }

    /// Whether nothing there depends on the gateway's reading what passes.
    pub(crate) fn is_open(&self, to: &Destination) -> bool {
        self.rules_for(to).any(|it| !it.limits_requests()) && self.secrets_for(to).is_empty()
    }

    pub(crate) fn carries_any_protocol(&self, to: &Destination) -> bool {
        self.is_open(to) && !WEB_PORTS.contains(&to.port)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.listed()).finish()
    }
}

/// The network of one session and its forks.
pub struct Access {
    /// What it may reach.
    pub policy: Arc<Policy>,
    pub(crate) remainder: Remainder,
    /// Those that its guests have looked up.
    names: Mutex<Vec<Host>>,
}

impl Access {
    /// With nothing used yet.
    pub fn new(policy: Arc<Policy>) -> Arc<Self> {
        let remainder = Remainder::of(policy.for_session);
        Arc::new(Self {
            policy,
            remainder,
            names: Mutex::default(),
        })
    }

    /// The address that stands for a listed name inside the sandbox. Nothing is looked up until a guest connects.
    pub fn stand_in_for(&self, name: &str) -> Option<Ipv4Addr> {
        let host = Host::parse(name)
            .filter(|host| self.policy.rules.iter().any(|it| it.has_host(host)))?;
        let mut names = self.names.lock();
        if !names.contains(&host) && names.len() < MAX_NAMES {
            names.push(host.clone());
        }
        let index = names.iter().position(|it| *it == host)?;
        Some(Ipv4Addr::from_bits(FIRST_STAND_IN.to_bits() + index as u32))
    }

    /// What a guest means by an address.
    pub fn destination(&self, address: SocketAddr) -> Destination {
        let name = match address.ip() {
            IpAddr::V4(it) => self
                .names
                .lock()
                .get(it.to_bits().wrapping_sub(FIRST_STAND_IN.to_bits()) as usize)
                .cloned(),
            IpAddr::V6(_) => None,
        };
        Destination {
            host: name.unwrap_or(address.ip().into()),
            port: address.port(),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.policy.fmt(f)
    }
}
