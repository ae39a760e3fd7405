package sqltest

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
)

func read16(b []byte) int { return int(binary.LittleEndian.Uint16(b)) }
func read32(b []byte) int { return int(binary.LittleEndian.Uint32(b)) }

func readText(b []byte) string {
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = uint16(read16(b[2*i:]))
	}
	return string(utf16.Decode(units))
}

// A login hides each byte of its password by swapping its halves and flipping these bits.
const passwordBits, halfByte = 0xA5, 4

// decodeLogin reads a LOGIN7 message, whose fixed part holds the offset and length of each field.
func decodeLogin(message []byte) (_ Login, asksForAuthority bool) {
	const typeFlags, optionFlags3, user, password, application, extension, database = 26, 27, 40, 44, 48, 56, 68
	const readOnlyIntent, hasExtension, federatedAuth, tokenIncluded = 0x20, 0x10, 2, 1
	field := func(at int) []byte { return message[read16(message[at:]):][:2*read16(message[at+2:])] }
	secret := field(password)
	for i, b := range secret {
		secret[i] = bits.RotateLeft8(b^passwordBits, halfByte)
	}
	login := Login{
		User: readText(field(user)), Password: readText(secret),
		Database: readText(field(database)), Application: readText(field(application)),
		ReadOnly: message[typeFlags]&readOnlyIntent != 0,
	}
	if message[optionFlags3]&hasExtension != 0 {
		features := message[read32(message[read16(message[extension:]):]):]
		for ; features[0] != 0xFF; features = features[5+read32(features[1:]):] {
			if features[0] != federatedAuth {
				continue
			}
			if features[5]>>1 != tokenIncluded {
				return login, true
			}
			login.Token = readText(features[10:][:read32(features[6:])])
		}
	}
	return login, false
}

// decodeRequest returns a batch's text, the statement given to sp_executesql, or a procedure's name.
func decodeRequest(kind byte, message []byte) string {
	body := message[read32(message):]
	switch kind {
	case packetBatch:
		return readText(body)
	case packetTransaction:
		return map[int]string{5: Begin, 7: Commit, 8: Rollback}[read16(body)]
	case packetRPC:
		const byNumber, unlimited = 0xFFFF, 0xFFFF
		if length := read16(body); length != byNumber {
			return readText(body[2:][:2*length])
		}
		// This skips the procedure's number and flags, and the first parameter's name, status and type.
		size, value := read16(body[9:]), body[16:]
		if size != unlimited {
			return readText(value[2:][:read16(value)])
		}
		var text []byte
		for value = value[8:]; read32(value) > 0; value = value[4+read32(value):] {
			text = append(text, value[4:][:read32(value)]...)
		}
		return readText(text)
	}
	return ""
}
