package state

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/attache-mcp/attache/internal/share"
)

// A state file is a bbolt database. Its bucket "attache" holds the format's version under "format".
// Its bucket "entries" holds a record for each key, under the key's SHA-256, since bbolt bounds the
// length of its own keys. In format 1 a record is, with numbers big-endian and times in Unix microseconds:
//
//	expiry (8 bytes) | key's length (4) | value's length (4) | key | value | each use of a window (8)
const (
	fileFormat   = "1"
	recordHeader = 16
	// lockWait lets a process that is just ending let go of the file.
	lockWait = 2 * time.Second
)

var (
	metaBucket    = []byte("attache")
	formatKey     = []byte("format")
	entriesBucket = []byte("entries")
)

// ErrInUse is OpenFile's error for a file that another process has open.
var ErrInUse = errors.New("another process has this state file open; a file serves one replica, and several need endpoint.state.redis")

var errNotAStateFile = errors.New("this is not a state file of attache's, or it is damaged; move it away to start afresh")

func (f *File) open(path string) (err error) {
	// bbolt panics on a damaged page, and faults where it maps a file that was cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errNotAStateFile
		}
		if err != nil && f.db != nil {
			_ = f.db.Close() // nothing was written
		}
	}()
	if f.db, err = openDatabase(path); err != nil {
		return err
	}
	return f.db.Update(f.load)
}

func openDatabase(path string) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType})
	_, fileFault := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return db, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrInUse
	case fileFault:
		return nil, fmt.Errorf("the state file cannot be opened: %w", withoutPath(err))
	}
	return nil, fmt.Errorf("%w (%w)", errNotAStateFile, err)
}

// withoutPath drops a file's name from an error, since callers are told it.
func withoutPath(err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.Err
	}
	return err
}

// load reads every record into memory. Those that have expired go with the first write.
func (f *File) load(tx *bbolt.Tx) error {
	if info, err := os.Stat(f.db.Path()); err == nil && info.Size() < tx.Size() {
		return errNotAStateFile
	}
	if first, _ := tx.Cursor().First(); first == nil {
		return create(tx)
	}
	meta, entries := tx.Bucket(metaBucket), tx.Bucket(entriesBucket)
	if meta != nil && string(meta.Get(formatKey)) != fileFormat {
		return fmt.Errorf("this state file has format %q, and this attache reads format %s; use the release that wrote it", meta.Get(formatKey), fileFormat)
	}
	if meta == nil || entries == nil {
		return errNotAStateFile
	}
	return entries.ForEach(func(_, record []byte) error {
		key, stored, ok := f.decode(record)
		switch {
		case !ok:
			return errNotAStateFile
		case stored.expires <= f.now():
			f.markChanged(key)
		default:
			f.entries[key] = stored
			f.bytes.Add(int64(stored.size(key)), 0, share.Total)
		}
		return nil
	})
}

func create(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	_, err = tx.CreateBucket(entriesBucket)
	return errors.Join(err, meta.Put(formatKey, []byte(fileFormat)))
}

// save writes each key's record, and deletes the keys that have none.
func save(tx *bbolt.Tx, records map[string][]byte) (err error) {
	entries := tx.Bucket(entriesBucket)
	for key, record := range records {
		digest := sha256.Sum256([]byte(key))
		if record == nil {
			err = entries.Delete(digest[:])
		} else {
			err = entries.Put(digest[:], record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// encode returns a key's record, or nil if it has no entry. It needs Memory's mutex.
func (f *File) encode(key string) []byte {
	stored := f.entries[key]
	if stored == nil {
		return nil
	}
	record := make([]byte, 0, recordHeader+len(key)+len(stored.value)+useSize*len(stored.uses))
	origin := f.origin()
	record = binary.BigEndian.AppendUint64(record, uint64(origin+stored.expires.Microseconds()))
	record = binary.BigEndian.AppendUint32(record, uint32(len(key)))
	record = binary.BigEndian.AppendUint32(record, uint32(len(stored.value)))
	record = append(append(record, key...), stored.value...)
	for _, use := range stored.uses {
		record = binary.BigEndian.AppendUint64(record, uint64(origin+use.Microseconds()))
	}
	return record
}

func (f *File) decode(record []byte) (key string, stored *entry, ok bool) {
	if len(record) < recordHeader {
		return "", nil, false
	}
	keyEnd := recordHeader + int(binary.BigEndian.Uint32(record[8:]))
	valueEnd := keyEnd + int(binary.BigEndian.Uint32(record[12:]))
	if valueEnd > len(record) || (len(record)-valueEnd)%useSize != 0 {
		return "", nil, false
	}
	origin := f.origin()
	timeAt := func(offset int) time.Duration {
		return time.Duration(int64(binary.BigEndian.Uint64(record[offset:]))-origin) * time.Microsecond
	}
	stored = &entry{value: append([]byte{}, record[keyEnd:valueEnd]...), expires: timeAt(0)}
	for offset := valueEnd; offset < len(record); offset += useSize {
		stored.uses = append(stored.uses, timeAt(offset))
	}
	return string(record[recordHeader:keyEnd]), stored, true
}

// origin is the Unix microsecond from which Memory's times count, by the wall clock as it is set now.
func (f *File) origin() int64 { return time.Now().UnixMicro() - f.now().Microseconds() }
