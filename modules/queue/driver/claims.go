package driver

import (
	"encoding/binary"
	"slices"
)

// claimSize is the length of a packed claim: 4 bytes of lane, 16 of job and 8 of ticket, each big-endian.
const claimSize = 4 + 16 + 8

// PackClaims gives the jobs that a change took in the form in which stores keep them in a worker's row.
func PackClaims(taken []Taken) []byte {
	packed := make([]byte, 0, len(taken)*claimSize)
	for _, one := range taken {
		packed = binary.BigEndian.AppendUint32(packed, uint32(one.Lane))
		packed = append(packed, one.Job.ID[:]...)
		packed = binary.BigEndian.AppendUint64(packed, uint64(one.Job.Ticket))
	}
	return packed
}

// UnpackClaims reads what [PackClaims] wrote.
func UnpackClaims(packed []byte) []Claim {
	var claims []Claim
	for one := range slices.Chunk(packed, claimSize) {
		claims = append(claims, Claim{
			Lane:   int(binary.BigEndian.Uint32(one[:4])),
			Job:    ID(one[4:20]),
			Ticket: Version(binary.BigEndian.Uint64(one[20:])),
		})
	}
	return claims
}
