package sqltest

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unicode/utf16"
)

// These are the tokens and the flags of DONE, from [MS-TDS].
const (
	tokenColumns   = 0x81
	tokenError     = 0xAA
	tokenLoginAck  = 0xAD
	tokenRow       = 0xD1
	tokenEnvChange = 0xE3
	tokenFedAuth   = 0xEE
	tokenDone      = 0xFD

	doneMore      = 0x01
	doneError     = 0x02
	doneCount     = 0x10
	doneAttention = 0x20
)

func append16(b []byte, n int) []byte { return binary.LittleEndian.AppendUint16(b, uint16(n)) }

func encodeText(text string) (b []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		b = append16(b, int(unit))
	}
	return b
}

func sized(token byte, body ...byte) []byte {
	return append(append16([]byte{token}, len(body)), body...)
}

// loginAck accepts a login as a server of version 16 would, with T-SQL over TDS 7.4 and no name.
func loginAck() []byte {
	const tsql, noName = 1, 0
	protocol, server := []byte{0x74, 0, 0, 4}, []byte{16, 0, 0, 0}
	return sized(tokenLoginAck, slices.Concat([]byte{tsql}, protocol, []byte{noName}, server)...)
}

// A change of the environment has its type, and then the new and the old value, each after its length.
const (
	changeBegin, changeEnd = 8, 10
	transactionID          = "\x08\x01\x00\x00\x00\x00\x00\x00\x00"
	noValue                = "\x00"
)

func transactionBegan() []byte {
	return sized(tokenEnvChange, append([]byte{changeBegin}, transactionID+noValue...)...)
}

func transactionEnded() []byte {
	return sized(tokenEnvChange, append([]byte{changeEnd}, noValue+transactionID...)...)
}

func authorityInfo(authority string) []byte {
	const authorityID, dataOffset = 1, 13
	text, little := encodeText(authority), binary.LittleEndian
	b := little.AppendUint32([]byte{tokenFedAuth}, uint32(dataOffset+len(text)))
	b = little.AppendUint32(append(little.AppendUint32(b, 1), authorityID), uint32(len(text)))
	return append(little.AppendUint32(b, dataOffset), text...)
}

func done(status, count int) []byte {
	return binary.LittleEndian.AppendUint64(append16(append16([]byte{tokenDone}, status), 0), uint64(count))
}

func appendReply(b []byte, reply Reply) []byte {
	if len(reply.Columns) > 0 {
		b = append(appendRows(b, reply), done(doneMore, 0)...)
	}
	status := doneCount
	for _, e := range reply.Errors {
		message := encodeText(e.Message)
		body := append(binary.LittleEndian.AppendUint32(nil, uint32(e.Number)), 1, e.Class)
		body = append(append(append16(body, len(message)/2), message...), 0, 0, 1, 0, 0, 0)
		b, status = append(b, sized(tokenError, body...)...), doneError
	}
	return append(b, done(status, reply.Changed)...)
}

// appendRows gives each column the type of its first value that is not NULL.
func appendRows(b []byte, reply Reply) []byte {
	b = append16(append(b, tokenColumns), len(reply.Columns))
	nulls := make([][]byte, len(reply.Columns))
	for i, column := range reply.Columns {
		var sample any = ""
		for _, row := range reply.Rows {
			if row[i] != nil {
				sample = row[i]
				break
			}
		}
		nulls[i] = []byte{0}
		if isText(sample) {
			nulls[i] = []byte{0xFF, 0xFF}
		}
		info, _ := encodeValue(sample)
		name := encodeText(column)
		b = append(append(b, 0, 0, 0, 0, 1, 0), info...)
		b = append(append(b, byte(len(name)/2)), name...)
	}
	for _, row := range reply.Rows {
		b = append(b, tokenRow)
		for i, value := range row {
			data := nulls[i]
			if value != nil {
				_, data = encodeValue(value)
			}
			b = append(b, data...)
		}
	}
	return b
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok
}

func encodeValue(value any) (typeInfo, data []byte) {
	switch v := value.(type) {
	case string: // The column is an nvarchar(4000).
		text := encodeText(v)
		return []byte{0xE7, 0x40, 0x1F, 0x09, 0x04, 0xD0, 0, 0x34}, append(append16(nil, len(text)), text...)
	case int: // The column is a bigint.
		return []byte{0x26, 8}, binary.LittleEndian.AppendUint64([]byte{8}, uint64(v))
	case bool:
		if v {
			return []byte{0x68, 1}, []byte{1, 1}
		}
		return []byte{0x68, 1}, []byte{1, 0}
	case [16]byte:
		return []byte{0x24, 16}, append([]byte{16}, v[:]...)
	case time.Time: // A datetime2(7) has five bytes of 100 ns since midnight, and then three of days since year 1.
		const day = 24 * time.Hour
		ticks := uint64(v.Sub(v.Truncate(day)) / 100)
		days := uint64(v.Unix()-time.Time{}.Unix()) / uint64(day/time.Second)
		return []byte{0x2A, 7}, binary.LittleEndian.AppendUint64([]byte{8}, ticks|days<<40)
	}
	panic(fmt.Sprintf("sqltest: a row holds a %T; see Reply.Rows for the types", value))
}
