//! Puts secrets into the headers of a request, and takes them out of its response.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use fumehood_types::digest::random_name;
use hyper::{HeaderMap, header::HeaderValue};
use memchr::memmem;

use crate::{NetworkError, Rule};

pub(crate) struct Secret {
    pub name: String,
    pub place: Rule,
    pub placeholder: String,
    value: String,
}

impl Secret {
    pub fn new(
        name: &str,
        place: &str,
        value: Option<&String>,
        listed: &[Rule],
    ) -> Result<Self, NetworkError> {
        let refuse =
            |why| NetworkError::Secret(name.split('=').next().unwrap_or_default().to_owned(), why);
        if name.is_empty()
            || !name
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'_')
        {
            return Err(refuse("its name must be that of a variable"));
        }
        // The text is not repeated, since someone may have put the value there.
        let place = Rule::of_any_host(place);
        let is_listed = |place: &Rule| {
            let has_port = |rule: &Rule| place.port.is_none_or(|it| rule.ports().contains(&it));
            listed.iter().any(|it| {
                has_port(it)
                    && (it.has_host(&place.host)
                        || place.has_host(&it.host)
                        || it.host == place.host)
            })
        };
        let place = place
            .ok()
            .filter(|it| !it.limits_requests() && is_listed(it));
        let place = place.ok_or_else(|| {
            refuse("it must be given a HOST or HOST:PORT that is among the allowed destinations")
        })?;
        let value = value
            .cloned()
            .or_else(|| std::env::var(name).ok())
            .filter(|it| !it.is_empty());
        let value = value.ok_or_else(|| refuse("the host has no such variable, or it is empty"))?;
        if value.contains(char::is_control) || value.trim() != value {
            return Err(refuse(
                "its value has a line ending, a control character, or a space at one end",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            place,
            placeholder: format!("fumehood-secret-{}", random_name()),
            value,
        })
    }
}

/// Texts to look for, each with what takes its place.
#[derive(Clone, Default)]
struct Swaps(Vec<(Vec<u8>, Vec<u8>)>);

impl Swaps {
    /// What `text` becomes up to the end of its last match, and how much of it that was.
    fn start_of(&self, text: &[u8]) -> (Vec<u8>, usize) {
        let (mut swapped, mut done) = (Vec::new(), 0);
        let mut found: Vec<_> = self
            .0
            .iter()
            .flat_map(|(old, new)| {
                memmem::find_iter(text, old).map(move |at| (at, at + old.len(), new))
            })
            .collect();
        found.sort_by_key(|&(start, end, _)| (start, std::cmp::Reverse(end)));
        for (start, end, new) in found {
            if end > done {
                swapped.extend(&text[done..start.max(done)]);
                swapped.extend(new);
                done = end;
            }
        }
        (swapped, done)
    }

    fn apply(&self, text: &[u8]) -> Vec<u8> {
        let (swapped, done) = self.start_of(text);
        [&swapped, &text[done..]].concat()
    }
}

/// Takes secrets out of one response.
pub(crate) struct Scrubber {
    swaps: Swaps,
    /// The end of the body so far, with which a secret could start.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new(secrets: &[&Secret]) -> Self {
        let swaps = secrets
            .iter()
            .map(|it| (it.value.clone().into(), it.placeholder.clone().into()));
        Self {
            swaps: Swaps(swaps.collect()),
            held: Vec::new(),
        }
    }

    /// Replaces the secret's placeholder in a request's headers, also inside Basic credentials. Returns whether it was there.
    pub fn insert(&mut self, secret: &Secret, headers: &mut HeaderMap) -> bool {
        let (swaps, mut was_used) = (
            Swaps(vec![(
                secret.placeholder.clone().into(),
                secret.value.clone().into(),
            )]),
            false,
        );
        for value in headers.values_mut() {
            let mut text = swaps.apply(value.as_bytes());
            if let Some(token) = value.as_bytes().strip_prefix(b"Basic ")
                && let Ok(plain) = STANDARD.decode(token)
                && swaps.apply(&plain) != plain
            {
                let real = STANDARD.encode(swaps.apply(&plain));
                text = format!("Basic {real}").into();
                // The earlier text may hold another secret by now.
                self.swaps.0.push((
                    real.into(),
                    STANDARD.encode(self.swaps.apply(&plain)).into(),
                ));
            }
            if text != value.as_bytes()
                && let Ok(real) = HeaderValue::from_bytes(&text)
            {
                (*value, was_used) = (real, true);
            }
        }
        was_used
    }

    pub fn clean_headers(&self, headers: &mut HeaderMap) {
        let is_secret = |name: &str| {
            self.swaps
                .0
                .iter()
                .any(|(old, _)| memmem::find(name.as_bytes(), &old.to_ascii_lowercase()).is_some())
        };
        let cleaned = headers
            .iter()
            .filter(|(name, _)| !is_secret(name.as_str()))
            .filter_map(|(name, value)| {
                Some((
                    name.clone(),
                    HeaderValue::from_bytes(&self.swaps.apply(value.as_bytes())).ok()?,
                ))
            });
        *headers = cleaned.collect();
    }

    /// The part of a body that can be passed on now. How much is held back must not depend on what a secret starts with,
    /// or a block could have guesses echoed and learn it letter by letter. No secret spans two lines.
    pub fn clean(&mut self, more: &[u8]) -> Bytes {
        self.held.extend(more);
        let longest = self
            .swaps
            .0
            .iter()
            .map(|(old, _)| old.len())
            .max()
            .unwrap_or(1);
        let line_start = memchr::memrchr(b'\n', &self.held).map_or(0, |it| it + 1);
        let (mut swapped, done) = self.swaps.start_of(&self.held);
        let end = (self.held.len().saturating_sub(longest - 1))
            .max(line_start)
            .max(done);
        swapped.extend(&self.held[done..end]);
        self.held.drain(..end);
        swapped.into()
    }

    /// What was held back, once the body has ended.
    pub fn rest(&mut self) -> Bytes {
        std::mem::take(&mut self.held).into()
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn g18_a_secret_is_taken_out_however_the_body_is_cut(pieces in proptest::collection::vec("[abc\n]{0,6}", 0..12)) {
        let secret = Secret::new("KEY", "a.example", Some(&"abac".into()), &["a.example".parse().unwrap()]).unwrap();
        let mut scrubber = Scrubber::new(&[&secret]);
        let mut passed: Vec<u8> = pieces.iter().flat_map(|it| scrubber.clean(it.as_bytes())).collect();
        passed.extend(scrubber.rest());
        assert_eq!(passed, pieces.concat().replace("abac", &secret.placeholder).as_bytes());
    }
}
