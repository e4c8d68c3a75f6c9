/* What the Python, Rust and Go packages share: an engine behind a lock, and a thread that does its
 * ticks. Any thread may then use the engine, between repl_runner_enter and repl_runner_leave.
 *
 * It is compiled into each package, and is not installed. */
#ifndef LIBREPL_FFI_RUNNER_H
#define LIBREPL_FFI_RUNNER_H

#include <librepl/host.h>
#include <librepl/repl.h>

#pragma GCC visibility push(default)

typedef struct repl_runner repl_runner;

#define REPL_RUNNER_FILES 0   /* An engine alone, which takes no descriptor. */
#define REPL_RUNNER_CLIENT 1  /* With a host, for a tier or a reader. Calls block. */
#define REPL_RUNNER_SERVER 2  /* With a host and its thread pool, for a node. */
#define REPL_RUNNER_SCRATCH 3 /* A server whose files go with it, and so are never synced. */

int repl_runner_new(uint32_t kind, repl_runner **out, repl_error *err);
/* Outside the lock: ends the thread, and closes the host or engine. The result is the fault that
 * stopped the node. The lock goes on working, for handles that are left. It may be repeated. */
int repl_runner_stop(repl_runner *runner, repl_error *err);
void repl_runner_free(repl_runner *runner); /* Stops it too. Accepts NULL. */

/* Takes the lock, which nests. In the child of a fork it gives REPL_EMISUSE, and the other calls do
 * nothing, since the files are the parent's. */
int repl_runner_enter(repl_runner *runner);
void repl_runner_leave(repl_runner *runner);
/* Whether the calling thread is inside the lock. */
int repl_runner_is_entered(repl_runner *runner);

/* Inside the lock. Both are NULL after the stop. */
repl_engine *repl_runner_engine(const repl_runner *runner);
repl_host *repl_runner_host(const repl_runner *runner);
/* Inside the lock: repl_host_open_node with REPL_NODE_* flags. It waits for a tier's first answer,
 * which repl_host_stop cuts short. */
int repl_runner_open_node(repl_runner *runner, const char *dir, uint32_t flags, repl_error *err);
/* Inside the lock: 0 while the node serves, and REPL_EAGAIN before that. REPL_ETIMEDOUT if its
 * recovery has not advanced for patience_ms, unless that is -1. After REPL_EEND, repl_runner_stop
 * tells why it stopped. */
int repl_runner_node_status(const repl_runner *runner, int64_t patience_ms, repl_error *err);
/* Inside the lock: has a byte written to this non-blocking descriptor at each piece of news. */
void repl_runner_set_bell(repl_runner *runner, int32_t fd);

/* Outside the lock. The count rises with each event that a caller may wait for. Read it, try the
 * call, and if that must be repeated, wait until the count differs or the time is over. */
uint64_t repl_runner_news(repl_runner *runner);
void repl_runner_wait(repl_runner *runner, uint64_t news, int32_t most_ms);

/* With or without the lock, also after the stop. From the first call on, the runner keeps a bounded
 * number of the library's messages. The second copies the oldest, terminated, and returns its
 * REPL_LEVEL_*, or 0 if there is none. */
void repl_runner_keep_messages(repl_runner *runner);
int32_t repl_runner_take_message(repl_runner *runner, char *text, size_t capacity);

#pragma GCC visibility pop
#endif
