//! The part of the C API that this crate calls. A struct starts with its size and only ever grows at
//! the end, so these declarations stay right when the headers gain fields.

use std::ffi::{c_char, c_int, c_void};

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
handles!(Runner, Engine, Host, Node, Commit, Log, Reader, Store, Builder);

/// Declares structs whose default is zeros after the size.
macro_rules! sized {
    ($($name:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        #[repr(C)]
        pub struct $name {
            size: u32,
            $(pub $field: $kind),*
        }

        impl Default for $name {
            fn default() -> Self {
                let size = std::mem::size_of::<Self>() as u32;
                // SAFETY: each field is a number, a raw pointer or an optional function.
                Self { size, ..unsafe { std::mem::zeroed() } }
            }
        }
    )*};
}

pub type ProgressFn = unsafe extern "C" fn(*mut c_void, *const Store, *const Progress) -> c_int;

sized! {
    Error {
        code: i32, os_errno: i32, kafka_code: i32, offset: i64, position: i64,
        message: [c_char; 512],
    }
    Record {
        flags: u32, offset: i64, timestamp: i64, key: *const u8, key_length: usize,
        value: *const u8, value_length: usize, headers: *const Header, header_count: usize,
    }
    LogInfo {
        leader_epoch: i32, start_offset: i64, local_start_offset: i64, stable_offset: i64,
        high_watermark: i64, durable_offset: i64, end_offset: i64, length_bytes: u64,
        segment_count: u64,
    }
    AppendInfo { flags: u32, first_offset: i64, last_offset: i64, append_time_ms: i64 }
    Progress {
        phase: u32, logs_total: u64, logs_remaining: u64, logs_offline: u64, segments_total: u64,
        segments_remaining: u64, bytes_total: u64, bytes_done: u64, elapsed_ms: i64,
        remaining_ms: i64,
    }
    StoreOptions { flags: u32, progress: Option<ProgressFn>, user: *mut c_void }
    StorePartition {
        partition: i32, topic_id: [u8; 16], cut_bytes: u64, topic: *const c_char, log: *mut Log,
    }
}

#[repr(C)]
pub struct Header {
    pub key: *const u8,
    pub key_length: usize,
    pub value: *const u8,
    pub value_length: usize,
}

pub const RUNNER_FILES: u32 = 0;
pub const RUNNER_SERVER: u32 = 2;
pub const RUNNER_SCRATCH: u32 = 3;
pub const LOG_CREATE: u32 = 1;
pub const STORE_CREATE: u32 = 1;
pub const OFFSET_LATEST: i64 = -1;
pub const OFFSET_EARLIEST: i64 = -2;

type Text = *const c_char;

/// Declares functions that end in a `repl_error` and return its code.
macro_rules! fallible {
    ($($name:ident($($kind:ty),*);)*) => {
        extern "C" { $(pub fn $name($(_: $kind,)* error: *mut Error) -> c_int;)* }
    };
}

fallible! {
    repl_runner_new(u32, *mut *mut Runner);
    repl_runner_stop(*mut Runner);
    repl_runner_open_node(*mut Runner, Text, u32);
    repl_runner_node_status(*const Runner, i64);
    repl_engine_set(*mut Engine, Text, Text);
    repl_builder_new(*mut Engine, i32, *mut *mut Builder);
    repl_builder_add(*mut Builder, *const Record);
    repl_builder_finish(*mut Builder, *mut *const u8, *mut usize);
    repl_log_open(*mut Engine, Text, u32, *mut *mut Log);
    repl_log_open_read_only(*mut Engine, Text, *mut *mut Log);
    repl_log_close(*mut Log);
    repl_log_describe(*const Log, *mut LogInfo);
    repl_log_append(*mut Log, *const c_void, usize, *mut AppendInfo);
    repl_log_append_record(*mut Log, *const Record, *mut i64);
    repl_log_sync(*mut Log);
    repl_log_delete_before(*mut Log, i64);
    repl_log_set_cursor(*mut Log, Text, i64);
    repl_log_get_cursor(*const Log, Text, *mut i64);
    repl_log_reader_new(*mut Log, i64, u32, *mut *mut Reader);
    repl_log_reader_seek(*mut Reader, i64);
    repl_log_reader_next(*mut Reader, *mut Record);
    repl_store_open(*mut Engine, Text, *const StoreOptions, *mut *mut Store);
    repl_store_close(*mut Store);
    repl_store_add(*mut Store, Text, i32, *const c_void, *mut *mut Log);
    repl_store_get(*const Store, Text, i32, *mut *mut Log);
    repl_store_remove(*mut Store, Text, i32, u32);
    repl_store_partition_at(*const Store, usize, *mut StorePartition);
    repl_node_append(*mut Node, Text, i32, *const Record, usize, *mut c_void, *mut *mut Commit);
    repl_node_open_reader(*mut Node, Text, i32, i64, *mut *mut Reader);
    repl_commit_status(*const Commit, *mut AppendInfo);
}

extern "C" {
    pub fn repl_runner_free(runner: *mut Runner);
    pub fn repl_runner_enter(runner: *mut Runner) -> c_int;
    pub fn repl_runner_leave(runner: *mut Runner);
    pub fn repl_runner_engine(runner: *const Runner) -> *mut Engine;
    pub fn repl_runner_host(runner: *const Runner) -> *mut Host;
    pub fn repl_runner_news(runner: *mut Runner) -> u64;
    pub fn repl_runner_wait(runner: *mut Runner, news: u64, most_ms: i32);
    pub fn repl_builder_free(builder: *mut Builder);
    pub fn repl_log_reader_position(reader: *const Reader) -> i64;
    pub fn repl_log_reader_free(reader: *mut Reader);
    pub fn repl_host_node(host: *const Host) -> *mut Node;
    pub fn repl_host_address(host: *const Host, listener: Text) -> Text;
    pub fn repl_commit_free(commit: *mut Commit);

    // From the C library.
    pub fn mkdtemp(template: *mut c_char) -> *mut c_char;
}
