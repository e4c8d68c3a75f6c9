use std::{fmt, mem, ops::Range, path::Path, ptr, sync::Arc};

use crate::engine::{Engine, Handle};
use crate::error::{c_text, check};
use crate::{sys, Isolation, NewRecord, Reader, Result, Settings, Start};

/// Kafka's codecs.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[allow(missing_docs)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// One partition on disk, in Kafka's own files. Each call returns when its work is done.
pub struct Log {
    engine: Arc<Engine>,
    log: Handle<sys::Log>,
    is_owned: bool,
}

impl Log {
    /// Opens the directory as its one writer, and creates or recovers it if need be.
    pub fn open(path: impl AsRef<Path>, settings: Settings) -> Result<Self> {
        let (path, mut log) = (c_text(path.as_ref())?, ptr::null_mut());
        let engine = Engine::new(sys::RUNNER_FILES, settings)?;
        engine.call(|e| unsafe {
            sys::repl_log_open(engine.native(), path.as_ptr(), sys::LOG_CREATE, &mut log, e)
        })?;
        Ok(Self {
            engine,
            log: Handle(log),
            is_owned: true,
        })
    }

    /// Locks and changes nothing, and follows whoever is writing.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut log) = (c_text(path.as_ref())?, ptr::null_mut());
        let engine = Engine::new(sys::RUNNER_FILES, &[])?;
        engine.call(|e| unsafe {
            sys::repl_log_open_read_only(engine.native(), path.as_ptr(), &mut log, e)
        })?;
        Ok(Self {
            engine,
            log: Handle(log),
            is_owned: true,
        })
    }

    pub(crate) fn lent(engine: &Arc<Engine>, log: *mut sys::Log) -> Self {
        Self {
            engine: engine.clone(),
            log: Handle(log),
            is_owned: false,
        }
    }

    /// Returns the record's offset. It survives a power cut after the next [`sync`](Self::sync).
    pub fn append<'a>(&self, record: impl Into<NewRecord<'a>>) -> Result<i64> {
        let (record, mut offset) = (record.into(), 0);
        let (native, _headers) = record.native()?;
        self.engine.call(|e| unsafe {
            sys::repl_log_append_record(self.log.0, &native, &mut offset, e)
        })?;
        Ok(offset)
    }

    /// Stores all of the records or none, and returns their offsets.
    pub fn append_batch(&self, records: &[NewRecord], codec: Compression) -> Result<Range<i64>> {
        if records.is_empty() {
            return Ok(0..0);
        }
        self.engine.run(|| {
            let (engine, mut builder) = (self.engine.native(), ptr::null_mut());
            check(|e| unsafe { sys::repl_builder_new(engine, codec as i32, &mut builder, e) })?;
            let offsets = self.append_built(builder, records);
            unsafe { sys::repl_builder_free(builder) };
            offsets
        })
    }

    fn append_built(
        &self,
        builder: *mut sys::Builder,
        records: &[NewRecord],
    ) -> Result<Range<i64>> {
        for record in records {
            let (native, _headers) = record.native()?;
            check(|e| unsafe { sys::repl_builder_add(builder, &native, e) })?;
        }
        let (mut data, mut length, mut info) = (ptr::null(), 0, sys::AppendInfo::default());
        check(|e| unsafe { sys::repl_builder_finish(builder, &mut data, &mut length, e) })?;
        check(|e| unsafe { sys::repl_log_append(self.log.0, data.cast(), length, &mut info, e) })?;
        Ok(info.first_offset..info.last_offset + 1)
    }

    /// Makes all that was appended survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.engine
            .call(|e| unsafe { sys::repl_log_sync(self.log.0, e) })
    }

    /// The offsets that are on disk.
    pub fn offsets(&self) -> Result<Range<i64>> {
        let mut info = sys::LogInfo::default();
        self.engine
            .call(|e| unsafe { sys::repl_log_describe(self.log.0, &mut info, e) })?;
        Ok(info.local_start_offset..info.end_offset)
    }

    /// A reader with a position of its own. It fails once the log is closed.
    pub fn reader(&self, start: Start, isolation: Isolation) -> Result<Reader> {
        let offset = start.native()?;
        Reader::new(&self.engine, |out, e| unsafe {
            sys::repl_log_reader_new(self.log.0, offset, isolation as u32, out, e)
        })
    }

    /// An offset that is kept with the log. An unknown one stands at the start.
    pub fn cursor(&self, name: &str) -> Result<i64> {
        let (name, mut offset) = (c_text(name)?, 0);
        self.engine.call(|e| unsafe {
            sys::repl_log_get_cursor(self.log.0, name.as_ptr(), &mut offset, e)
        })?;
        Ok(offset)
    }

    /// Sets a cursor, and syncs the log.
    pub fn set_cursor(&self, name: &str, offset: i64) -> Result<()> {
        let name = c_text(name)?;
        self.engine
            .call(|e| unsafe { sys::repl_log_set_cursor(self.log.0, name.as_ptr(), offset, e) })
    }

    /// Deletes the records below the offset.
    pub fn delete_before(&self, offset: i64) -> Result<()> {
        self.engine
            .call(|e| unsafe { sys::repl_log_delete_before(self.log.0, offset, e) })
    }

    /// Syncs and unlocks it, as dropping it does, and reports a failure.
    pub fn close(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        if !mem::take(&mut self.is_owned) {
            return Ok(());
        }
        let closed = self
            .engine
            .call(|e| unsafe { sys::repl_log_close(self.log.0, e) });
        closed.and(self.engine.stop())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Log").finish_non_exhaustive()
    }
}
