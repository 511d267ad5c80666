//! One entry of the operator's list.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::Deserialize;

use crate::NetworkError;

/// The ports of a rule that names none. They carry only HTTP.
pub(crate) const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;

/// A name in lower case, or an address, each in its one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// In ASCII, without a final dot.
    Name(String),
    /// An IPv4 address is held as one, however it was written.
    Address(IpAddr),
}

impl Host {
    /// Reads a host as a URL has it. An IPv6 address may lack its brackets.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(address.into());
        }
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        // A server would not decode escapes, and so would see another name.
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text))
            .ok()
            .filter(|_| !text.contains('%'))?
        {
            url::Host::Domain(name) => (name.len() <= MAX_NAME_BYTES
                && name.split('.').all(is_label))
            .then_some(Self::Name(name)),
            url::Host::Ipv4(address) => Some(IpAddr::from(address).into()),
            url::Host::Ipv6(address) => Some(IpAddr::from(address).into()),
        }
    }

    /// Reads `HOST[:PORT]`.
    pub(crate) fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        if let Some(host) = Self::parse(text) {
            return Some((host, None));
        }
        let (host, port) = text.rsplit_once(':')?;
        Some((
            Self::parse(host)?,
            Some(port.parse().ok().filter(|&it| it != 0)?),
        ))
    }

    /// Whether it is an address of the machine's own.
    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::Address(it) if it.is_loopback())
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where a block connects to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// Its name or its address.
    pub host: Host,
    /// Its TCP port.
    pub port: u16,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A destination that blocks may reach. As text it is `[METHOD,… ]HOST[:PORT][/PATH]`, as in `*.example.com` or
/// `GET,HEAD api.example.com/v1`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule {
    pub(crate) host: Host,
    /// Whether it stands for the names below `host`, and not for that itself.
    is_wildcard: bool,
    pub(crate) port: Option<u16>,
    methods: Vec<String>,
    /// Without a final slash.
    prefix: String,
}

impl FromStr for Rule {
    type Err = NetworkError;

    fn from_str(text: &str) -> Result<Self, NetworkError> {
        let rule = Self::of_any_host(text)?;
        if rule.host.is_loopback() && rule.port.is_none() {
            let why = "a loopback address needs a port, since the others stay the session's own";
            return Err(NetworkError::Rule(text.to_owned(), why));
        }
        Ok(rule)
    }
}

impl Rule {
    pub(crate) fn of_any_host(text: &str) -> Result<Self, NetworkError> {
        let refuse = |why| NetworkError::Rule(text.to_owned(), why);
        let (methods, rest) = text.trim().rsplit_once(' ').unwrap_or(("", text.trim()));
        let methods: Vec<_> = methods
            .split([',', ' '])
            .filter(|it| !it.is_empty())
            .map(str::to_ascii_uppercase)
            .collect();
        let (place, prefix) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let below = place.strip_prefix("*.");
        if rest.contains("://") {
            return Err(refuse(
                "give a host without a scheme, as in api.example.com or api.example.com:8443",
            ));
        }
        let (host, port) = Host::with_port(below.unwrap_or(place)).ok_or_else(|| {
            refuse("a host is a name, *.name or an address, and a port is from 1 to 65535")
        })?;
        let why = match &host {
            _ if methods
                .iter()
                .any(|it| !it.bytes().all(|byte| byte.is_ascii_uppercase())) =>
            {
                "only methods, such as GET,HEAD, may stand before the host"
            }
            Host::Address(_) if below.is_some() => "only a name can follow *.",
            Host::Address(_) if prefix.get(1..).is_some_and(|it| it.parse::<u8>().is_ok()) => {
                "a range of addresses cannot be listed; end a path that is a number with /"
            }
            Host::Address(address) if address.is_unspecified() => "that address names no machine",
            _ if !is_plain_path(prefix) || prefix.contains(['*', '?', '#']) => {
                "a path is a plain prefix, such as /v1/items"
            }
            _ => {
                let (is_wildcard, prefix) =
                    (below.is_some(), prefix.trim_end_matches('/').to_owned());
                return Ok(Self {
                    host,
                    is_wildcard,
                    port,
                    methods,
                    prefix,
                });
            }
        };
        Err(refuse(why))
    }
}

impl TryFrom<String> for Rule {
    type Error = NetworkError;

    fn try_from(text: String) -> Result<Self, NetworkError> {
        text.parse()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (gap, star) = (
            if self.methods.is_empty() { "" } else { " " },
            if self.is_wildcard { "*." } else { "" },
        );
        let port = self.port.map(|it| format!(":{it}")).unwrap_or_default();
        write!(
            f,
            "{}{gap}{star}{}{port}{}",
            self.methods.join(","),
            self.host,
            self.prefix
        )
    }
}

/// Whether no server could take `path` for one that climbs out of its prefix.
pub(crate) fn is_plain_path(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    let has_escape = ["%2e", "%2f", "%5c", "%25", "%00", "%3b", "%c0", "%u", "\\"]
        .iter()
        .any(|it| lower.contains(it));
    !has_escape && !path.split('/').any(|name| name.starts_with(".."))
}

impl Rule {
    pub(crate) fn has_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Name(own), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(own).is_some_and(|it| it.ends_with('.'))
            }
            (own, _) => own == host,
        }
    }

    pub(crate) fn ports(&self) -> Vec<u16> {
        self.port.map_or(WEB_PORTS.into(), |it| vec![it])
    }

    pub(crate) fn covers(&self, to: &Destination) -> bool {
        self.has_host(&to.host) && self.ports().contains(&to.port)
    }

    /// Its destinations, unless they are countless.
    pub(crate) fn destinations(&self) -> impl Iterator<Item = Destination> {
        let ports = self.ports().into_iter().filter(|_| !self.is_wildcard);
        ports.map(|port| Destination {
            host: self.host.clone(),
            port,
        })
    }

    pub(crate) fn limits_requests(&self) -> bool {
        !self.methods.is_empty() || !self.prefix.is_empty()
    }

    pub(crate) fn allows(&self, method: &str, path: &str) -> bool {
        let is_below = || {
            path.strip_prefix(&self.prefix)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        (self.methods.is_empty() || self.methods.iter().any(|it| it == method))
            && (self.prefix.is_empty() || is_below() && is_plain_path(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_host_in_any_spelling_and_no_other() {
        for (rule, covered, others) in [
            (
                "API.Example.com.",
                "api.example.com:80 Api.example.COM.:443",
                "api.example.com:81 x.api.example.com:80 example.com:80",
            ),
            (
                "*.example.com:22",
                "a.example.com:22 a.b.example.com:22",
                "example.com:22 aexample.com:22 a.example.com:80",
            ),
            (
                "bücher.example",
                "xn--bcher-kva.example:80",
                "bucher.example:80",
            ),
            (
                "0x7f.1:81",
                "127.0.0.1:81 2130706433:81 [::ffff:127.0.0.1]:81",
                "127.0.0.2:81 [::1]:81 localhost:81",
            ),
            ("fd00::1", "[fd00:0::1]:443", "[fd00::2]:443"),
        ] {
            let rule: Rule = rule.parse().unwrap();
            assert_eq!(rule.to_string().parse::<Rule>().unwrap(), rule);
            for (texts, expected) in [(covered, true), (others, false)] {
                for text in texts.split(' ') {
                    let (host, port) = Host::with_port(text).unwrap();
                    assert_eq!(
                        rule.covers(&Destination {
                            host,
                            port: port.unwrap()
                        }),
                        expected,
                        "{rule} {text}"
                    );
                }
            }
        }
    }

    #[test]
    fn g8_no_spelling_of_a_path_leaves_its_prefix() {
        let rule: Rule = "get, head a.example/v1/".parse().unwrap();
        assert!(
            ["/v1", "/v1/", "/v1/a%20b/c.d"]
                .iter()
                .all(|it| rule.allows("HEAD", it))
                && !rule.allows("POST", "/v1")
        );
        for path in [
            "/",
            "/v10",
            "//v1",
            "/v1/../x",
            "/v1/%2E%2e/x",
            "/v1/..;/x",
            "/v1/a%2f..",
            "/v1/a\\..\\..",
            "/v1/%252e",
        ] {
            assert!(!rule.allows("GET", path), "{path}");
        }
    }

    #[test]
    fn a_rule_that_would_mislead_is_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a.*.example",
            "https://a.example",
            "a.example:0",
            "a.example:x",
            "a.example b.example",
            "a.example,b.example",
            "127.0.0.1",
            "0.0.0.0:80",
            "10.0.0.0/8",
            "*.1.2.3.4",
            "a.example/*",
            "me@a.example",
        ] {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
    }
}
