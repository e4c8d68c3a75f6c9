use std::ffi::{c_int, CStr, CString, OsStr};
use std::{fmt, os::unix::ffi::OsStrExt};

use crate::sys;

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! kinds {
    ($($code:literal $name:ident $doc:literal,)*) => {
        /// The library's `REPL_E*` codes.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $(#[doc = $doc] $name,)*
            /// A code that this crate does not know.
            Other,
        }

        fn kind_of(code: c_int) -> ErrorKind {
            match code {
                $($code => ErrorKind::$name,)*
                _ => ErrorKind::Other,
            }
        }
    };
}

kinds! {
    -1 Invalid "An argument or setting is wrong.",
    -2 OutOfMemory "The allocator refused.",
    -3 Io "A system call failed.",
    -4 NoSpace "The disk, or the configured cap, is full.",
    -5 Corrupt "Stored data is damaged.",
    -6 NotFound "There is no such file, partition or setting.",
    -7 Exists "It exists already.",
    -8 Locked "Someone else holds the directory.",
    -9 Busy "It cannot be done yet.",
    -10 OutOfRange "The offset is outside the log.",
    -11 Limit "It is past a limit of size, count or depth.",
    -12 Unsupported "This build lacks the version, codec or feature.",
    -13 Misuse "The handle is in the wrong state, such as a reader of a closed log.",
    -14 Canceled "The work was canceled. An append may be committed all the same.",
    -15 Offline "An earlier fault took the partition out of service.",
    -16 Protocol "A peer broke the wire protocol.",
    -17 Rejected "One of Kafka's rules refused it, and it took no effect.",
    -18 TimedOut "The time ran out. An append may be committed all the same.",
    -19 End "There is no more.",
}

/// A failed call. Its text names the file and the cause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Error {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The log offset that it concerns.
    pub offset: Option<i64>,
    /// The `errno` of a system call that failed.
    pub os_error: Option<i32>,
    /// Kafka's wire error.
    pub kafka_code: Option<i32>,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            offset: None,
            os_error: None,
            kafka_code: None,
            message,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn check(call: impl FnOnce(*mut sys::Error) -> c_int) -> Result<()> {
    let mut error = sys::Error::default();
    let code = call(&mut error);
    if code == 0 {
        return Ok(());
    }
    // SAFETY: the message is always terminated.
    let message = unsafe { CStr::from_ptr(error.message.as_ptr()) };
    Err(Error {
        kind: kind_of(code),
        offset: (error.offset >= 0).then_some(error.offset),
        os_error: (error.os_errno != 0).then_some(error.os_errno),
        kafka_code: (error.kafka_code != 0).then_some(error.kafka_code),
        message: message.to_string_lossy().into_owned(),
    })
}

/// False for `REPL_EEND`.
pub(crate) fn found(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.kind == ErrorKind::End => Ok(false),
        other => other.map(|()| true),
    }
}

pub(crate) fn c_text(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes())
        .map_err(|_| Error::new(ErrorKind::Invalid, format!("{text:?} has a null character")))
}
