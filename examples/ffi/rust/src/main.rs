//! Recovers a data directory with a progress callback, and lists its partitions.

use std::ffi::{c_int, c_void, CStr, CString};
use std::{env, mem::size_of, os::unix::ffi::OsStringExt, ptr};

#[allow(dead_code, non_camel_case_types)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/repl.rs"));
}

/// A zeroed struct with its size filled in, as the library wants it.
macro_rules! sized {
    ($name:ident) => {
        sys::$name {
            size: size_of::<sys::$name>() as u32,
            ..Default::default()
        }
    };
}

fn check(call: impl FnOnce(*mut sys::repl_error) -> c_int) -> Result<(), String> {
    let mut err = sized!(repl_error);
    if call(&mut err) == 0 {
        return Ok(());
    }
    // SAFETY: the message is always terminated.
    let message = unsafe { CStr::from_ptr(err.message.as_ptr()) };
    Err(message.to_string_lossy().into_owned())
}

unsafe extern "C" fn on_progress(
    user: *mut c_void,
    _store: *const sys::repl_store,
    progress: *const sys::repl_progress,
) -> c_int {
    *user.cast::<u64>() = (*progress).bytes_done;
    0
}

unsafe fn list(store: *mut sys::repl_store) -> Result<(), String> {
    let mut entry = sized!(repl_store_partition);
    let mut index = 0;
    while sys::repl_store_partition_at(store, index, &mut entry, ptr::null_mut()) == 0 {
        let mut info = sized!(repl_log_info);
        check(|err| sys::repl_log_describe(entry.log, &mut info, err))?;
        let topic = CStr::from_ptr(entry.topic).to_string_lossy();
        println!("{topic}-{} ends at {}", entry.partition, info.end_offset);
        index += 1;
    }
    Ok(())
}

fn main() -> Result<(), String> {
    let path = env::args_os().nth(1).ok_or("name a data directory")?;
    let path = CString::new(path.into_vec()).map_err(|error| error.to_string())?;
    let mut bytes_done = 0u64;
    let mut options = sized!(repl_store_options);
    options.progress = Some(on_progress);
    options.user = ptr::addr_of_mut!(bytes_done).cast();

    let (mut engine, mut store) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the handles are used on this thread only, and closed once, the engine last.
    unsafe {
        check(|err| sys::repl_engine_new(ptr::null(), &mut engine, err))?;
        let listed =
            check(|err| sys::repl_store_open(engine, path.as_ptr(), &options, &mut store, err))
                .and_then(|()| list(store));
        let closed = check(|err| sys::repl_store_close(store, err));
        sys::repl_engine_free(engine);
        listed.and(closed)?;
    }
    println!("recovered {bytes_done} bytes");
    Ok(())
}
