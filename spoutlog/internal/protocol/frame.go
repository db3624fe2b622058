package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spate-stream/spate/spoutlog/internal/record"
)

// A connection carries one request at a time, then its reply, each as a frame:
//
//	0  version  u8   1
//	1  header   u32  bytes of JSON, a Request or a Reply
//	5  body     u32  bytes of records, end to end
//	9  the JSON, then the records
const (
	frameVersion = 1
	prefixSize   = 9
	maxHeader    = 16 << 10
	maxBody      = record.MaxSize + batchBytes
)

// WriteFrame writes a message and its records.
func WriteFrame[M Request | Reply](w io.Writer, message M, records []record.Record) error {
	header, err := json.Marshal(message)
	if err != nil {
		return err
	}
	b := append(make([]byte, 0, prefixSize+len(header)), frameVersion)
	b = binary.BigEndian.AppendUint32(b, uint32(len(header)))
	b = binary.BigEndian.AppendUint32(b, uint32(record.Bytes(records)))
	if _, err := w.Write(append(b, header...)); err != nil {
		return err
	}
	for _, r := range records {
		if _, err := w.Write(r); err != nil {
			return err
		}
	}
	return nil
}

// ReadHeader reads a frame up to its records, and returns their size.
func ReadHeader[M Request | Reply](r io.Reader) (message M, size int, err error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return message, 0, err
	}
	if prefix[0] != frameVersion {
		return message, 0, fmt.Errorf("a frame has version %d, and this release speaks version %d", prefix[0], frameVersion)
	}
	headerSize, bodySize := binary.BigEndian.Uint32(prefix[1:]), binary.BigEndian.Uint32(prefix[5:])
	if headerSize > maxHeader || bodySize > maxBody {
		return message, 0, fmt.Errorf("a frame of %d and %d bytes is too large", headerSize, bodySize)
	}
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return message, 0, err
	}
	if err := json.Unmarshal(header, &message); err != nil {
		return message, 0, fmt.Errorf("decode a frame: %w", err)
	}
	return message, int(bodySize), nil
}

// ReadRecords fills body with a frame's records, and checks them.
func ReadRecords(r io.Reader, body []byte) ([]record.Record, error) {
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	return record.Split(body)
}
