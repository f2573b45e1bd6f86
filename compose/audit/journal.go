package audit

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// formatVersion changes when a field changes its meaning or goes away.
const formatVersion = "1"

// followEvery is how often the journal looks whether its file has been moved away.
const followEvery = time.Second

// standardStreams are not opened by name: that fails where they are sockets, as under systemd.
var standardStreams = map[string]int{"/dev/stdout": syscall.Stdout, "/dev/stderr": syscall.Stderr}

// file is the part of *os.File that a journal uses.
type file interface {
	io.WriteSeeker
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
}

// journal numbers records and appends them to a file, each whole or not at all. It outlives reloads.
type journal struct {
	path   string
	prefix string
	log    *zap.Logger

	mu       sync.Mutex
	file     file
	followed time.Time
	line     []byte
	// written counts the records in the log, and lost those that failed since the last of them.
	written, lost uint64
	// torn is set where the log ends in part of a line that could not be taken back.
	torn bool
}

func openJournal(path string, log *zap.Logger) (*journal, error) {
	opened, err := open(path)
	if err != nil {
		return nil, err
	}
	prefix := `{"v":` + formatVersion + `,"instance":"` + uuid.NewString() + `","seq":`
	j := &journal{path: path, prefix: prefix, log: log, file: opened, followed: time.Now()}
	if info, err := opened.Stat(); err == nil && !info.Mode().IsRegular() {
		j.file = &stream{File: opened, patience: streamPatience}
	}
	return j, nil
}

func open(path string) (*os.File, error) {
	if stream, ok := standardStreams[path]; ok {
		copied, err := unix.FcntlInt(uintptr(stream), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(copied), path), err
	}
	// Appending is what lets the file be truncated under us. Without O_NONBLOCK, a named pipe that
	// nobody reads would hang the load.
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
}

// append writes one record, given as an object that has been opened and not closed. Only a record
// that is written takes a number, so a gap means that something removed a line.
func (j *journal) append(members []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	j.follow(now)

	line := j.line[:0]
	if j.torn {
		line = append(line, '\n')
	}
	line = strconv.AppendUint(append(line, j.prefix...), j.written+1, 10)
	line = now.UTC().AppendFormat(append(line, `,"time":"`...), time.RFC3339Nano)
	line = append(line, `",`...)
	if j.lost > 0 {
		line = append(strconv.AppendUint(append(line, `"lost":`...), j.lost, 10), ',')
	}
	j.line = append(append(line, members[1:]...), "}\n"...)

	count, err := j.file.Write(j.line)
	if err != nil {
		j.torn = count > 0 && !j.takeBack(count) || j.torn
		j.lost++
		if j.lost == 1 {
			j.log.Error("the audit log cannot be written", zap.Error(errors.Unwrap(err)))
		}
		return err
	}
	if j.lost > 0 {
		j.log.Warn("the audit log can be written again", zap.Uint64("lost", j.lost))
	}
	j.written, j.lost, j.torn = j.written+1, 0, false
	return nil
}

// takeBack removes the bytes just written, unless another process has written after them.
func (j *journal) takeBack(count int) bool {
	end, err := j.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return false
	}
	if info, err := j.file.Stat(); err != nil || info.Size() != end || j.file.Truncate(end-int64(count)) != nil {
		return false
	}
	_, err = j.file.Seek(end-int64(count), io.SeekStart) // a standard stream may not be appending
	return err == nil
}

// follow opens the path again if it no longer names the open file. Until that works, the old file serves.
func (j *journal) follow(now time.Time) {
	if now.Sub(j.followed) < followEvery {
		return
	}
	j.followed = now
	named, _ := os.Stat(j.path) // a missing file is the same as none
	if current, err := j.file.Stat(); err != nil || !current.Mode().IsRegular() || os.SameFile(current, named) {
		return
	}
	if reopened, err := open(j.path); err == nil {
		_ = j.file.Close() // every write to it has already succeeded or been counted as lost
		j.file, j.torn = reopened, false
	}
}

// Close implements io.Closer.
func (j *journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.file.Close()
}
