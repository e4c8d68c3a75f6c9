use std::{ptr, slice};

use crate::{sys, Error, ErrorKind, Result};

/// A header of a record that was read.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Header {
    /// Usually UTF-8. It may occur more than once.
    pub key: Vec<u8>,
    /// `None` is a null.
    pub value: Option<Vec<u8>>,
}

/// A record that was read. A null key or value is `None`, and differs from an empty one.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Record {
    /// Its place in the log.
    pub offset: i64,
    /// Milliseconds since 1970, or -1.
    pub timestamp: i64,
    /// What compaction goes by.
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// In the order in which they were added.
    pub headers: Vec<Header>,
}

unsafe fn copy(data: *const u8, length: usize) -> Option<Vec<u8>> {
    (!data.is_null()).then(|| unsafe { slice::from_raw_parts(data, length) }.to_vec())
}

impl Record {
    /// The record's bytes must still be lent.
    pub(crate) unsafe fn copy(native: &sys::Record) -> Self {
        let header = |index| unsafe {
            let header: &sys::Header = &*native.headers.add(index);
            Header {
                key: copy(header.key, header.key_length).unwrap_or_default(),
                value: copy(header.value, header.value_length),
            }
        };
        Self {
            offset: native.offset,
            timestamp: native.timestamp,
            key: unsafe { copy(native.key, native.key_length) },
            value: unsafe { copy(native.value, native.value_length) },
            headers: (0..native.header_count).map(header).collect(),
        }
    }
}

/// A record to append. The default has a null key and value, and the time of the append.
#[derive(Clone, Debug, Default)]
pub struct NewRecord<'a> {
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
    timestamp: Option<i64>,
}

fn lend(data: Option<&[u8]>) -> (*const u8, usize) {
    data.map_or((ptr::null(), 0), |data| (data.as_ptr(), data.len()))
}

impl<'a> NewRecord<'a> {
    /// A record with this value.
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            value: Some(value.as_ref()),
            ..Self::default()
        }
    }

    /// Sets the key.
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Adds a header.
    pub fn header(mut self, key: &'a (impl AsRef<[u8]> + ?Sized), value: Option<&'a [u8]>) -> Self {
        self.headers.push((key.as_ref(), value));
        self
    }

    /// Sets the time, in milliseconds since 1970. The library cannot store 0.
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// The record points into `self` and into the list of headers.
    pub(crate) fn native(&self) -> Result<(sys::Record, Vec<sys::Header>)> {
        if self.timestamp == Some(0) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a timestamp of 0 cannot be stored",
            ));
        }
        let header = |&(key, value): &(&[u8], Option<&[u8]>)| {
            let (value, value_length) = lend(value);
            sys::Header {
                key: key.as_ptr(),
                key_length: key.len(),
                value,
                value_length,
            }
        };
        let headers: Vec<_> = self.headers.iter().map(header).collect();
        let mut record = sys::Record::default();
        record.timestamp = self.timestamp.unwrap_or(0);
        (record.key, record.key_length) = lend(self.key);
        (record.value, record.value_length) = lend(self.value);
        (record.headers, record.header_count) = (headers.as_ptr(), headers.len());
        Ok((record, headers))
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for NewRecord<'a> {
    fn from(value: &'a T) -> Self {
        Self::new(value)
    }
}
