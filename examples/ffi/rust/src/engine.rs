//! The lock that makes the crate safe. Every call on a handle happens inside `Engine::run`, with
//! pointers to values that outlive it, and each handle is freed once, by its owner.

use std::ffi::c_int;
use std::time::{Duration, Instant};
use std::{ptr, sync::Arc};

use crate::error::{c_text, check};
use crate::{sys, Error, ErrorKind, Result, Settings};

/// A native pointer that is only used under its engine's lock.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the lock lets one thread at a time use it, and the library has no state for each thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

pub(crate) struct Engine {
    runner: Handle<sys::Runner>,
}

struct Entered<'a>(&'a Engine);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        unsafe { sys::repl_runner_leave(self.0.runner()) }
    }
}

impl Engine {
    pub fn new(kind: u32, settings: Settings) -> Result<Arc<Self>> {
        let mut runner = ptr::null_mut();
        check(|e| unsafe { sys::repl_runner_new(kind, &mut runner, e) })?;
        let engine = Arc::new(Self {
            runner: Handle(runner),
        });
        for (name, value) in settings {
            let (name, value) = (c_text(name)?, c_text(value)?);
            engine.call(|e| unsafe {
                sys::repl_engine_set(engine.native(), name.as_ptr(), value.as_ptr(), e)
            })?;
        }
        Ok(engine)
    }

    pub fn runner(&self) -> *mut sys::Runner {
        self.runner.0
    }

    pub fn native(&self) -> *mut sys::Engine {
        unsafe { sys::repl_runner_engine(self.runner()) }
    }

    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if unsafe { sys::repl_runner_enter(self.runner()) } != 0 {
            let message = "this was opened before a fork, and belongs to the parent process";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        let _entered = Entered(self);
        work()
    }

    pub fn call(&self, call: impl FnOnce(*mut sys::Error) -> c_int) -> Result<()> {
        self.run(|| check(call))
    }

    /// Tries after each piece of news until there is a value, or the time is over.
    pub fn wait_for<T>(
        &self,
        timeout: Duration,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let start = Instant::now();
        loop {
            let news = unsafe { sys::repl_runner_news(self.runner()) };
            let value = attempt()?;
            if value.is_some() || start.elapsed() >= timeout {
                return Ok(value);
            }
            // A read-only log has no news of its writer.
            let most_ms = timeout.saturating_sub(start.elapsed()).as_millis().min(100);
            unsafe { sys::repl_runner_wait(self.runner(), news, most_ms as i32) }
        }
    }

    /// Repeats a call while it gives `REPL_EAGAIN`.
    pub fn repeat(
        &self,
        timeout: Duration,
        mut call: impl FnMut(*mut sys::Error) -> c_int,
    ) -> Result<()> {
        let mut cause = String::new();
        self.wait_for(timeout, || match self.call(&mut call) {
            Err(error) if error.kind == ErrorKind::Busy => {
                cause = error.to_string();
                Ok(None)
            }
            other => other.map(Some),
        })?
        .ok_or_else(|| Error::new(ErrorKind::TimedOut, format!("after {timeout:?}: {cause}")))
    }

    /// Readers may keep the lock after this, but no thread or descriptor.
    pub fn stop(&self) -> Result<()> {
        check(|e| unsafe { sys::repl_runner_stop(self.runner(), e) })
    }
}

/// How long a call waits for a busy log, a tier or a commit.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

impl Drop for Engine {
    fn drop(&mut self) {
        unsafe { sys::repl_runner_free(self.runner()) }
    }
}
