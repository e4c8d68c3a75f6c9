use std::ffi::c_int;
use std::{fmt, ptr, sync::Arc, time::Duration};

use crate::engine::{Engine, Handle, PATIENCE};
use crate::error::found;
use crate::{sys, Error, ErrorKind, Record, Result};

/// Where a reader starts.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Start {
    /// At the first record.
    Earliest,
    /// After the records that can be read now.
    Latest,
    /// At the first record at or after this offset.
    Offset(i64),
}

impl Start {
    pub(crate) fn native(self) -> Result<i64> {
        match self {
            Self::Earliest => Ok(sys::OFFSET_EARLIEST),
            Self::Latest => Ok(sys::OFFSET_LATEST),
            Self::Offset(offset @ 0..) => Ok(offset),
            Self::Offset(offset) => Err(Error::new(
                ErrorKind::OutOfRange,
                format!("the offset {offset} is negative"),
            )),
        }
    }
}

/// How far a reader may go.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Isolation {
    /// To the high watermark.
    Uncommitted = 0,
    /// To the first open transaction, and without the records of aborted ones.
    Committed = 1,
    /// To the end.
    Appended = 2,
    /// To the end of what survives a power cut.
    Durable = 3,
}

/// A position in a log. Iteration ends at the end of the log, and can go on later.
///
/// An error loses no record. [`ErrorKind::OutOfRange`] repeats until the next [`seek`](Self::seek).
pub struct Reader {
    engine: Arc<Engine>,
    reader: Handle<sys::Reader>,
}

impl Reader {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        make: impl Fn(*mut *mut sys::Reader, *mut sys::Error) -> c_int,
    ) -> Result<Self> {
        let mut reader = ptr::null_mut();
        engine.repeat(PATIENCE, |e| make(&mut reader, e))?;
        Ok(Self {
            engine: engine.clone(),
            reader: Handle(reader),
        })
    }

    /// Where the next read starts, and so the value to keep in a cursor.
    pub fn position(&self) -> Result<i64> {
        self.engine
            .run(|| Ok(unsafe { sys::repl_log_reader_position(self.reader.0) }))
    }

    /// Moves the position.
    pub fn seek(&mut self, start: Start) -> Result<()> {
        let offset = start.native()?;
        self.engine.repeat(PATIENCE, |e| unsafe {
            sys::repl_log_reader_seek(self.reader.0, offset, e)
        })
    }

    /// Waits for the next record. `None` if there is none in that time.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<Record>> {
        self.engine.wait_for(timeout, || self.read())
    }

    /// Only for a caller with `&mut self`, since the bytes are lent until this reader's next call.
    fn read(&self) -> Result<Option<Record>> {
        let mut native = sys::Record::default();
        let next = |e| unsafe { sys::repl_log_reader_next(self.reader.0, &mut native, e) };
        let has_record = found(self.engine.repeat(PATIENCE, next))?;
        Ok(has_record.then(|| unsafe { Record::copy(&native) }))
    }
}

impl Iterator for Reader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.engine.run(|| {
            unsafe { sys::repl_log_reader_free(self.reader.0) };
            Ok(())
        });
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").finish_non_exhaustive()
    }
}
