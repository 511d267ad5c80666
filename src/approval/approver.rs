//! Who decides whether a block may run, and how the decision is put.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;

use super::Request;

/// Any failure of an approver. It counts as a denial.
pub type ApproverError = Box<dyn std::error::Error + Send + Sync>;

/// Decides on every block before anything of it is written or run.
///
/// An error, a panic, or no answer within the approval timeout is a denial. For a closure, see
/// [`approve_with`] and [`approve_with_async`].
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one block. The future is dropped if the run is cancelled.
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError>;
}

#[async_trait]
impl<A: Approver + ?Sized> Approver for Arc<A> {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        (**self).review(request).await
    }
}

/// An approver's answer. A `bool` converts to the decision of a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub(super) decider: Decider,
    pub(super) denial: Option<String>,
}

impl Decision {
    /// The block may run, once.
    pub fn approve(decider: Decider) -> Self {
        Self {
            decider,
            denial: None,
        }
    }

    /// The block must not run. The model and the operator are told `reason`.
    pub fn deny(decider: Decider, reason: impl Into<String>) -> Self {
        Self {
            decider,
            denial: Some(reason.into()),
        }
    }

    /// Who decided.
    pub fn decider(&self) -> &Decider {
        &self.decider
    }

    /// The reason, if this is a denial.
    pub fn denial(&self) -> Option<&str> {
        self.denial.as_deref()
    }
}

impl From<bool> for Decision {
    fn from(approved: bool) -> Self {
        let decider = Decider::policy("approver");
        if approved {
            Self::approve(decider)
        } else {
            Self::deny(decider, "the approver said no")
        }
    }
}

/// Who made a decision, for the record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decider {
    kind: DeciderKind,
    name: Cow<'static, str>,
}

/// The kinds of [`Decider`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeciderKind {
    /// A person who was shown [`Request::prompt`], or all that it holds.
    Human,
    /// Code that looked at the block.
    Policy,
    /// The operator's choice, made beforehand, to approve whatever comes.
    Standing,
    /// The dispatcher itself, which can only refuse.
    Dispatcher,
}

impl DeciderKind {
    /// The name in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Policy => "policy",
            Self::Standing => "standing",
            Self::Dispatcher => "dispatcher",
        }
    }
}

impl Decider {
    /// A person who was shown the request, with [`Request::halt`]. Their approval resumes a halted session.
    pub fn human(name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(DeciderKind::Human, name)
    }

    /// The dispatcher itself, where no approver decided.
    pub(crate) fn dispatcher() -> Self {
        Self::new(DeciderKind::Dispatcher, "dispatcher")
    }

    /// Code that looked at the block.
    pub fn policy(name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(DeciderKind::Policy, name)
    }

    /// A standing approval, such as `--yes`.
    pub fn standing(name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(DeciderKind::Standing, name)
    }

    pub(crate) fn new(kind: DeciderKind, name: impl Into<Cow<'static, str>>) -> Self {
        let name = name.into();
        Self { kind, name }
    }

    /// What kind of decider this is.
    pub fn kind(&self) -> DeciderKind {
        self.kind
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Approves every block. It is recorded as a standing approval, and never resumes a halted session.
#[derive(Clone, Copy, Debug, Default)]
pub struct ApproveAll;

#[async_trait]
impl Approver for ApproveAll {
    async fn review(&self, _: &Request) -> Result<Decision, ApproverError> {
        Ok(Decision::approve(Decider::standing("approve_all")))
    }
}

/// An approver from a plain function that returns a `bool` or a [`Decision`].
///
/// It runs on a thread of tokio's blocking pool, so it may wait for a person.
pub fn approve_with<F, D>(decide: F) -> impl Approver
where
    F: Fn(&Request) -> D + Send + Sync + 'static,
    D: Into<Decision>,
{
    Plain(Arc::new(move |request: &Request| decide(request).into()))
}

/// An approver from an async function that returns a `bool` or a [`Decision`].
pub fn approve_with_async<F, Fut>(decide: F) -> impl Approver
where
    F: Fn(Request) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: Into<Decision>> + Send + 'static,
{
    Async(decide)
}

struct Plain(Arc<dyn Fn(&Request) -> Decision + Send + Sync>);

#[async_trait]
impl Approver for Plain {
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        let (decide, request) = (self.0.clone(), request.clone());
        Ok(tokio::task::spawn_blocking(move || decide(&request)).await?)
    }
}

struct Async<F>(F);

#[async_trait]
impl<F, Fut> Approver for Async<F>
where
    F: Fn(Request) -> Fut + Send + Sync,
    Fut: Future<Output: Into<Decision>> + Send,
{
    async fn review(&self, request: &Request) -> Result<Decision, ApproverError> {
        Ok((self.0)(request.clone()).await.into())
    }
}
