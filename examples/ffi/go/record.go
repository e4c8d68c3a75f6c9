package librepl

// #include "runner.h"
import "C"

import (
	"bytes"
	"runtime"
	"time"
	"unsafe"
)

// Header is one of a record's headers. A nil value is a null.
type Header struct {
	Key   string
	Value []byte
}

// Record is one entry of a log. A nil key or value is a null, and differs from an empty one.
type Record struct {
	Offset  int64     // An append ignores it.
	Time    time.Time // To the millisecond. When appending, the zero value means now.
	Key     []byte
	Value   []byte
	Headers []Header
}

func lend(data []byte, pins *runtime.Pinner) (*C.uint8_t, C.size_t) {
	if data == nil {
		return nil, 0
	}
	first := new(byte)
	if len(data) > 0 {
		first = &data[0]
	}
	pins.Pin(first)
	return (*C.uint8_t)(first), C.size_t(len(data))
}

// withRecords lends the records to C.
func withRecords(records []Record, use func([]C.repl_record) error) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	all := make([]C.repl_record, len(records))
	for i, record := range records {
		native := &all[i]
		native.size = C.sizeof_repl_record
		if !record.Time.IsZero() {
			if native.timestamp = C.int64_t(record.Time.UnixMilli()); native.timestamp <= 0 {
				return invalid("the time %v is not after the start of 1970", record.Time)
			}
		}
		native.key, native.key_length = lend(record.Key, &pins)
		native.value, native.value_length = lend(record.Value, &pins)
		if len(record.Headers) == 0 {
			continue
		}
		headers := make([]C.repl_header, len(record.Headers))
		for j, header := range record.Headers {
			headers[j].key, headers[j].key_length = lend([]byte(header.Key), &pins)
			headers[j].value, headers[j].value_length = lend(header.Value, &pins)
		}
		pins.Pin(&headers[0])
		native.headers, native.header_count = &headers[0], C.size_t(len(headers))
	}
	return use(all)
}

func copyBytes(data *C.uint8_t, length C.size_t) []byte {
	return bytes.Clone(unsafe.Slice((*byte)(data), length))
}

func copyRecord(native *C.repl_record) Record {
	record := Record{
		Offset: int64(native.offset),
		Key:    copyBytes(native.key, native.key_length),
		Value:  copyBytes(native.value, native.value_length),
	}
	if native.timestamp >= 0 {
		record.Time = time.UnixMilli(int64(native.timestamp))
	}
	for _, header := range unsafe.Slice(native.headers, native.header_count) {
		key := string(unsafe.Slice((*byte)(header.key), header.key_length))
		value := copyBytes(header.value, header.value_length)
		record.Headers = append(record.Headers, Header{key, value})
	}
	return record
}
