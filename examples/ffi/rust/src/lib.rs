#![doc = include_str!("../README.md")]
#![deny(missing_docs, unsafe_op_in_unsafe_fn)]

mod broker;
mod engine;
mod error;
mod log;
mod reader;
mod record;
mod store;
mod sys;

pub use broker::Broker;
pub use error::{Error, ErrorKind, Result};
pub use log::{Compression, Log};
pub use reader::{Isolation, Reader, Start};
pub use record::{Header, NewRecord, Record};
pub use store::{Progress, Store, StoreLog};

/// Names and values from `librepl.conf(5)`.
pub type Settings<'a> = &'a [(&'a str, &'a str)];
