package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"
)

// .NET's legacy Service Bus SDK, and NuGet's jobs after it, wrap a body in one element of binary XML.
// Microsoft's specification of the format is [MC-NBFX].

const (
	serializationNamespace = "\x083http://schemas.microsoft.com/2003/10/Serialization/"
	stringElement          = "@\x06string" + serializationNamespace
	bytesElement           = "@\x0cbase64Binary" + serializationNamespace
)

// These are the types of record. A text record with its lowest bit set also ends the element.
const (
	recordEnd     = 0x01
	recordXmlns   = 0x09 // This declares a prefix and its namespace.
	recordChars8  = 0x98 // Its length takes 1 byte, and UTF-8 follows. The next two types' lengths take 2 and 4.
	recordChars32 = 0x9C
	recordBytes8  = 0x9E // These three types hold bytes in the same way.
	recordWide8   = 0xB6 // These three hold UTF-16.
)

// fixedTexts are the records that stand for a text by themselves.
var fixedTexts = map[byte]string{0x80: "0", 0x82: "1", 0x84: "false", 0x86: "true", 0xA8: ""}

var errEnvelope = errors.New("its .NET envelope is cut short, or holds something other than text")

// Envelope wraps UTF-8 text as a string of .NET's DataContractSerializer, which GetBody<string>() reads.
func Envelope(text []byte) []byte {
	header := binary.LittleEndian.AppendUint32(append([]byte(stringElement), recordChars32|1), uint32(len(text)))
	return append(header, text...)
}

// openEnvelope returns what an envelope holds, or body itself if it is none.
func openEnvelope(body []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(body, []byte(stringElement))
	if !ok {
		rest, ok = bytes.CutPrefix(body, []byte(bytesElement))
	}
	if !ok {
		return body, nil
	}
	r := envelopeReader{rest: rest}
	for !r.ended && !r.failed {
		r.readRecord()
	}
	if r.failed || len(r.rest) > 0 {
		return nil, errEnvelope
	}
	r.addText(nil)
	return r.text, nil
}

type envelopeReader struct {
	rest          []byte
	text          []byte
	wide          []uint16 // UTF-16 that is not yet in text, since a character may span two records.
	ended, failed bool
}

func (r *envelopeReader) readRecord() {
	record := byte(r.number(1))
	kind := record &^ 1
	fixed, isFixed := fixedTexts[kind]
	r.ended = record&1 == 1
	switch {
	case record == recordEnd:
	case record == recordXmlns:
		r.ended = false
		r.take(r.number(1))
		r.take(r.number(1))
	case isFixed:
		r.addText([]byte(fixed))
	case isSized(kind, recordChars8):
		r.addText(r.sized(kind - recordChars8))
	case isSized(kind, recordBytes8):
		r.addText(r.sized(kind - recordBytes8))
	case isSized(kind, recordWide8):
		r.addWide(r.sized(kind - recordWide8))
	default:
		r.failed = true
	}
}

// isSized reports whether kind is one of the three types of record that start at first.
func isSized(kind, first byte) bool { return first <= kind && kind <= first+4 }

// sized reads a length and that many bytes. step is 0, 2 or 4, for a length of 1, 2 or 4 bytes.
func (r *envelopeReader) sized(step byte) []byte { return r.take(r.number(uint64(max(step, 1)))) }

func (r *envelopeReader) number(width uint64) uint64 {
	var padded [8]byte
	copy(padded[:], r.take(width))
	return binary.LittleEndian.Uint64(padded[:])
}

func (r *envelopeReader) take(count uint64) []byte {
	if count > uint64(len(r.rest)) {
		r.failed = true
		return nil
	}
	taken := r.rest[:count]
	r.rest = r.rest[count:]
	return taken
}

func (r *envelopeReader) addText(text []byte) {
	r.text = append(r.text, string(utf16.Decode(r.wide))...)
	r.text = append(r.text, text...)
	r.wide = nil
}

func (r *envelopeReader) addWide(text []byte) {
	if len(text)%2 != 0 {
		r.failed = true
		return
	}
	for unit := range slices.Chunk(text, 2) {
		r.wide = append(r.wide, binary.LittleEndian.Uint16(unit))
	}
}
