package outbound

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// ErrEncoding marks a body that arrived, but not in the content-encoding that it claimed.
var ErrEncoding = errors.New("the response cannot be decompressed")

// Decompressed returns a reader of a response's decoded body. For a body that names an encoding and
// has no bytes, the error wraps io.EOF. The caller bounds how much it reads.
func Decompressed(response *http.Response) (source io.Reader, err error) {
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return response.Body, nil
	case "gzip", "x-gzip":
		source, err = gzip.NewReader(response.Body)
	case "deflate":
		source, err = inflate(bufio.NewReader(response.Body))
	default:
		if _, err = io.ReadFull(response.Body, make([]byte, 1)); err == nil {
			err = fmt.Errorf("its content-encoding is %.40q, not gzip or deflate", encoding)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrEncoding, err)
	}
	return source, nil
}

// Decompress makes a response's Body the decoded one. It reads nothing yet, since a stream may be slow to begin.
func Decompress(response *http.Response) {
	if _, done := response.Body.(decodedBody); done || response.Header.Get("Content-Encoding") == "" {
		return
	}
	encoded := *response
	response.Body = decodedBody{encoded.Body, sync.OnceValues(func() (io.Reader, error) { return Decompressed(&encoded) })}
	response.ContentLength = -1
}

// Decompressing returns a transport that applies Decompress to each of next's responses. Reading one fails past limit bytes.
func Decompressing(next http.RoundTripper, limit int64) http.RoundTripper {
	return decompressing{next, limit}
}

type decompressing struct {
	next  http.RoundTripper
	limit int64
}

func (d decompressing) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err == nil {
		Decompress(response)
		response.Body = http.MaxBytesReader(nil, response.Body, d.limit)
	}
	return response, err
}

type decodedBody struct {
	io.Closer
	open func() (io.Reader, error)
}

func (b decodedBody) Read(p []byte) (int, error) {
	source, err := b.open()
	switch {
	case errors.Is(err, io.EOF):
		return 0, io.EOF
	case err != nil:
		return 0, err
	}
	return source.Read(p)
}

// inflate reads deflate with the zlib wrapper that HTTP asks for, or without it, as IIS and others send it.
func inflate(body *bufio.Reader) (io.Reader, error) {
	head, err := body.Peek(2)
	if len(head) == 0 {
		return nil, err
	}
	// RFC 1950: the method is 8, and the first two bytes are a multiple of 31.
	if len(head) == 2 && head[0]&0x0f == 8 && binary.BigEndian.Uint16(head)%31 == 0 {
		return zlib.NewReader(body)
	}
	return flate.NewReader(body), nil
}
