package librepl

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

var one = Record{Value: []byte("v")}

func TestBatchKeepsHeadersTimesAndNulls(t *testing.T) {
	log := must(OpenLog(filepath.Join(t.TempDir(), "t-0"), nil))
	defer log.Close()
	reader := must(log.Reader(Earliest, Appended))
	for codec := Uncompressed; codec <= Zstd; codec++ {
		first := 2 * int64(codec)
		records := []Record{
			{Offset: first, Time: time.UnixMilli(5), Key: []byte{}},
			{first + 1, time.UnixMilli(7), []byte("k"), []byte{}, []Header{{"a", nil}, {"", []byte{}}}},
		}
		wantEqual(t, must(log.AppendCompressed(codec, records...)), first)
		wantEqual(t, []Record{must(reader.Next()), must(reader.Next())}, records)
		wantEqual(t, errorOf(reader.Next()), io.EOF)
	}
}

func TestErrorsHaveACodeAndACause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t-0")
	wantError(t, errorOf(OpenLogReadOnly(path)), fs.ErrNotExist)
	log := must(OpenLog(path, nil))
	wantError(t, errorOf(OpenLog(path, nil)), ErrLocked)
	wantError(t, errorOf(OpenLog("a\x00b", nil)), ErrInvalid)
	mistyped := errorOf(OpenLog(path, Settings{"segment.byte": "1"}))
	wantEqual(t, strings.Contains(mistyped.Error(), "segment.bytes"), true)

	must(log.Append(one, one, one))
	wantError(t, log.SetCursor("c", 2), nil)
	reader := must(log.Reader(0, Durable))
	wantError(t, log.DeleteBefore(1), nil)
	wantError(t, errorOf(reader.Next()), ErrOutOfRange)
	wantError(t, reader.SeekTo(must(log.Cursor("c"))), nil)
	wantEqual(t, []int64{must(reader.Next()).Offset, must(reader.Position())}, []int64{2, 3})
	wantError(t, errors.Join(log.Close(), log.Close()), nil)
	wantError(t, errorOf(log.Append(one)), ErrClosed)
	wantError(t, errorOf(reader.Next()), ErrClosed)
	wantError(t, reader.Close(), nil)
}

func TestGoroutinesShareALogThatSyncsByItself(t *testing.T) {
	log := must(OpenLog(filepath.Join(t.TempDir(), "t-0"), Settings{"flush.ms": "10"}))
	defer log.Close()
	reader := must(log.Reader(Latest, Durable))
	var writers sync.WaitGroup
	for i := 0; i < 2000; i++ {
		writers.Add(1)
		go func() {
			defer writers.Done()
			must(log.Append(one))
		}()
	}
	ctx, cancel := context.WithCancel(patient(t))
	for offset := int64(0); offset < 2000; offset++ {
		wantEqual(t, must(reader.Wait(ctx)).Offset, offset)
	}
	writers.Wait()
	time.AfterFunc(time.Millisecond, cancel)
	wantError(t, errorOf(reader.Wait(ctx)), context.Canceled)
}

func TestCollectorUnlocksADroppedLog(t *testing.T) {
	path, ctx := filepath.Join(t.TempDir(), "t-0"), patient(t)
	must(must(OpenLog(path, nil)).Reader(Earliest, Appended))
	log, err := OpenLog(path, nil)
	for ; errors.Is(err, ErrLocked) && ctx.Err() == nil; log, err = OpenLog(path, nil) {
		runtime.GC()
	}
	wantError(t, must(log, err).Close(), nil)
}

func TestStoreReportsItsRecoveryWhichCanBeCanceled(t *testing.T) {
	path, ctx := t.TempDir(), patient(t)
	log := must(OpenLog(filepath.Join(path, "events-3"), nil))
	must(log.Append(one))
	wantError(t, errors.Join(log.Close(), os.Remove(filepath.Join(path, "events-3/repl.resume"))), nil)

	ended, cancel := context.WithCancel(ctx)
	_, err := OpenStore(ended, path, StoreOptions{Progress: func(Progress) { cancel() }})
	wantError(t, err, context.Canceled)
	func() {
		defer func() { wantEqual(t, recover(), any("expected")) }()
		_, _ = OpenStore(ctx, path, StoreOptions{Progress: func(Progress) { panic("expected") }})
	}()
	var last Progress
	store := must(OpenStore(ctx, path, StoreOptions{Progress: func(now Progress) { last = now }}))
	defer store.Close()
	size := uint64(must(os.Stat(filepath.Join(path, "events-3/00000000000000000000.log"))).Size())
	wantEqual(t, []uint64{last.BytesDone, last.BytesTotal}, []uint64{size, size})

	log = must(store.Log("events", 3))
	wantEqual(t, must(log.Append(one)), 1)
	must(store.Add("a", 0))
	wantError(t, store.Remove("events", 3), nil)
	wantError(t, log.Sync(), ErrNotFound)
	wantEqual(t, must(store.Partitions()), []Partition{{"a", 0}})
}

func TestBrokerCommitsAndKeepsItsDirectory(t *testing.T) {
	path, ctx := t.TempDir(), patient(t)
	broker := must(OpenBroker(ctx, path, Settings{"repl.topics": "t:2"}))
	wantEqual(t, must(broker.Append(ctx, "t", 1, one, Record{Headers: []Header{{"h", nil}}})), 0)
	wantError(t, errorOf(broker.Append(ctx, "t", 2, one)), ErrNotFound)
	wantError(t, errorOf(OpenBroker(ctx, path, nil)), ErrLocked)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, errorOf(OpenBroker(ended, t.TempDir(), nil)), context.Canceled)
	wantEqual(t, errorOf(broker.Append(ended, "t", 1, one)), context.Canceled)
	wantEqual(t, must(broker.Append(ctx, "t", 1, one)), 2)
	wantError(t, broker.Close(), nil)
	wantError(t, errorOf(broker.Append(ctx, "t", 1, one)), ErrClosed)

	broker = must(OpenBroker(ctx, path, nil))
	defer broker.Close()
	wantEqual(t, must(must(broker.Reader(ctx, "t", 1, 1)).Wait(ctx)).Headers, []Header{{"h", nil}})
}
