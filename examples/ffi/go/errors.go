package librepl

// #include "runner.h"
import "C"

import (
	"errors"
	"fmt"
	"syscall"
)

// Code is one of the library's REPL_E* codes. Test for one with errors.Is.
type Code int

// The codes that a caller may want to tell apart.
const (
	ErrInvalid     Code = C.REPL_EINVAL       // An argument or setting is wrong.
	ErrIO          Code = C.REPL_EIO          // A system call failed.
	ErrNoSpace     Code = C.REPL_ENOSPC       // The disk, or the configured cap, is full.
	ErrCorrupt     Code = C.REPL_ECORRUPT     // Stored data is damaged.
	ErrNotFound    Code = C.REPL_ENOTFOUND    // There is no such file, partition or setting.
	ErrLocked      Code = C.REPL_ELOCKED      // Someone else holds the directory.
	ErrOutOfRange  Code = C.REPL_ERANGE       // The offset is outside the log.
	ErrLimit       Code = C.REPL_ELIMIT       // It is past a limit of size, count or depth.
	ErrUnsupported Code = C.REPL_EUNSUPPORTED // This build lacks the version or feature.
	ErrCanceled    Code = C.REPL_ECANCELED    // The work was canceled.
	ErrOffline     Code = C.REPL_EOFFLINE     // An earlier fault took the partition out of service.
	ErrRejected    Code = C.REPL_EREJECTED    // One of Kafka's rules refused it.
	ErrTimedOut    Code = C.REPL_ETIMEDOUT    // A server or a tier did not answer in time.

	errAgain Code = C.REPL_EAGAIN
	errEnd   Code = C.REPL_EEND
)

func (c Code) Error() string { return C.GoString(C.repl_strerror(C.int(c))) }

// ErrClosed is the result of a call after Close.
var ErrClosed = errors.New("librepl: it is closed")

// Error is a failed call. It wraps its Code, and the errno of a system call that failed.
type Error struct {
	Code      Code
	Message   string // Names the file and the cause.
	Errno     syscall.Errno
	KafkaCode int   // Kafka's wire error, or 0.
	Offset    int64 // The log offset that it concerns, or -1.
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() []error {
	if e.Errno == 0 {
		return []error{e.Code}
	}
	return []error{e.Code, e.Errno}
}

func invalid(format string, arguments ...any) error {
	return &Error{Code: ErrInvalid, Message: fmt.Sprintf(format, arguments...), Offset: -1}
}

func check(call func(*C.repl_error) C.int) error {
	native := C.repl_error{size: C.sizeof_repl_error}
	code := call(&native)
	if code == 0 {
		return nil
	}
	return &Error{
		Code:      Code(code),
		Message:   C.GoString(&native.message[0]),
		Errno:     syscall.Errno(native.os_errno),
		KafkaCode: int(native.kafka_code),
		Offset:    int64(native.offset),
	}
}
