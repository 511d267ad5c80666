//! Carries the files whose names the service's own routes refuse. Each travels under a plain name, and a command of ours
//! in the remote session gives it its own.

use super::{
    client::{Failure, FailureKind},
    remote::Remote,
};
use crate::digest::random_name;

const PUT_IN_PLACE: &str = r#"cd /mnt/data && mkdir -p -- "$(dirname -- "$2")" && mv -fT -- "$1" "$2" || { rm -f -- "$1"; exit 1; }"#;
const COPY_OUT: &str =
    r#"cd /mnt/data && test -f "./$2" && cp -- "$2" "$1" || { rm -f -- "$1"; exit 1; }"#;
const REMOVE: &str = r#"cd /mnt/data && rm -f -- "$1""#;

/// By the service's manual, a name has only letters, digits and these marks, and a directory's has no dot.
fn is_refused(path: &str) -> bool {
    let is_taken =
        |c: char| c.is_alphabetic() || c.is_ascii_digit() || " -_.@$&=;,#%^()/".contains(c);
    !path.chars().all(is_taken)
        || path
            .rsplit_once('/')
            .is_some_and(|(directories, _)| directories.contains('.'))
}

fn plain_name() -> String {
    format!("fumehood-{}", random_name())
}

impl Remote {
    pub async fn put(&self, path: &str, contents: Vec<u8>) -> Result<(), Failure> {
        if !is_refused(path) {
            return self.upload(path, contents).await;
        }
        let plain = plain_name();
        self.upload(&plain, contents).await?;
        self.command(PUT_IN_PLACE, &[&plain, path]).await
    }

    pub async fn get(&self, path: &str, max_answer: u64) -> Result<Vec<u8>, Failure> {
        if !is_refused(path) {
            return self.download(path, max_answer).await;
        }
        let plain = plain_name();
        self.command(COPY_OUT, &[&plain, path]).await?;
        let contents = self.download(&plain, max_answer).await;
        self.command(REMOVE, &[&plain]).await.and(contents)
    }

    pub async fn remove(&self, path: &str) -> Result<(), Failure> {
        match is_refused(path) {
            true => self.command(REMOVE, &[path]).await,
            false => self.delete_file(path).await,
        }
    }

    async fn command(&self, command: &'static str, arguments: &[&str]) -> Result<(), Failure> {
        let (kind, text) = match self.succeeds(command, arguments).await {
            Ok(true) => return Ok(()),
            Ok(false) => (
                FailureKind::Command,
                "the service refuses its name, and it could not be renamed".into(),
            ),
            Err(error) => (FailureKind::Cut, error.to_string()),
        };
        Err(Failure { kind, text })
    }
}
