package sqlfactory

import (
	"encoding/binary"
	"errors"
	"net"
	"sync/atomic"
)

// This is the layout of the server's first packet, from [MS-TDS].
const (
	headerSize       = 8
	optionSize       = 5 // An option has a byte for its kind, and two each for its value's offset and length.
	optionEncryption = 1
	optionEnd        = 0xFF

	encryptionOff          = 0
	encryptionNotSupported = 2
)

// preloginWatcher fails a connection whose server forces encryption. The driver does not tell of that.
type preloginWatcher struct {
	net.Conn
	forced *atomic.Bool
	packet []byte // As much of the server's first packet as has been read.
	passed bool
}

func (w *preloginWatcher) Read(buffer []byte) (int, error) {
	n, err := w.Conn.Read(buffer)
	if w.passed {
		return n, err
	}
	w.packet = append(w.packet, buffer[:n]...)
	if len(w.packet) < headerSize || len(w.packet) < int(binary.BigEndian.Uint16(w.packet[2:])) {
		return n, err
	}
	if forcesEncryption(w.packet[headerSize:]) {
		w.forced.Store(true)
		return 0, errors.New("the server forces encryption")
	}
	w.passed, w.packet = true, nil
	return n, err
}

// forcesEncryption reads the answer to a prelogin. One that it cannot read counts as forcing.
func forcesEncryption(answer []byte) bool {
	for options := answer; len(options) >= optionSize && options[0] != optionEnd; options = options[optionSize:] {
		at := int(binary.BigEndian.Uint16(options[1:]))
		if options[0] == optionEncryption && at < len(answer) {
			return answer[at] != encryptionOff && answer[at] != encryptionNotSupported
		}
	}
	return true
}
