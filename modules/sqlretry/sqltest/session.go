package sqltest

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
)

// These are the types of packet, from [MS-TDS].
const (
	packetBatch       = 1
	packetRPC         = 3
	packetReply       = 4
	packetAttention   = 6
	packetTransaction = 14
	packetPrelogin    = 18
)

// session is one client's connection.
type session struct {
	server *Server
	id     int
	conn   net.Conn
}

func (s *session) serve() error {
	encrypted, err := s.negotiate()
	if err != nil {
		return err
	}
	_, message, err := readMessage(s.conn)
	if err != nil {
		return err
	}
	login, asksForAuthority := decodeLogin(message)
	login.Encrypted = encrypted
	if asksForAuthority {
		if err := writeMessage(s.conn, packetReply, authorityInfo(s.server.script.Authority)); err != nil {
			return err
		}
		_, message, err = readMessage(s.conn)
		if err != nil {
			return err
		}
		login.Token = readText(message[8:][:read32(message[4:])])
	}
	reply := ask(s.server, &s.server.logins, login, s.server.script.Login)
	var prefix []byte
	if len(reply.Errors) == 0 {
		prefix = loginAck()
	}
	for err = s.send(prefix, reply); err == nil; err = s.send(prefix, reply) {
		var kind byte
		kind, message, err = readMessage(s.conn)
		if err != nil {
			return err
		}
		if kind == packetAttention {
			reply = Reply{Hang: true} // The acknowledgement is the whole answer.
			if err := writeMessage(s.conn, packetReply, done(doneAttention, 0)); err != nil {
				return err
			}
			continue
		}
		text := decodeRequest(kind, message)
		reply = ask(s.server, &s.server.requests, Request{s.id, login, text}, s.server.script.Request)
		prefix = nil
		switch {
		case text == Begin && len(reply.Errors) == 0:
			prefix = transactionBegan()
		case text == Commit, text == Rollback, slices.ContainsFunc(reply.Errors, func(e Error) bool {
			return e.Number == deadlockNumber
		}):
			prefix = transactionEnded()
		}
	}
	return err
}

func (s *session) send(prefix []byte, reply Reply) error {
	switch {
	case reply.Drop:
		return io.EOF
	case reply.Hang:
		return nil
	}
	return writeMessage(s.conn, packetReply, appendReply(prefix, reply))
}

// negotiate answers the prelogin, and turns on TLS if the client asks for it and the script has a certificate.
func (s *session) negotiate() (encrypted bool, err error) {
	const encryption, federatedAuth, on, notSupported, required = 1, 6, 1, 2, 3
	_, options, err := readMessage(s.conn)
	if err != nil {
		return false, err
	}
	answer := byte(notSupported)
	if s.server.script.ForceEncryption {
		answer = required
	}
	for at := 0; options[at] != 0xFF; at += 5 {
		if options[at] == encryption && options[binary.BigEndian.Uint16(options[at+1:])] == on &&
			len(s.server.script.Certificates) > 0 {
			answer = on
		}
	}
	err = writeMessage(s.conn, packetReply, []byte{encryption, 0, 11, 0, 1, federatedAuth, 0, 12, 0, 1, 0xFF, answer, on})
	if err != nil || answer == notSupported {
		return false, err
	}
	wrapped := &handshakeConn{Conn: s.conn}
	secure := tls.Server(wrapped, &tls.Config{Certificates: s.server.script.Certificates, MaxVersion: tls.VersionTLS12})
	err = secure.Handshake()
	wrapped.finished, s.conn = true, secure
	return true, err
}

// handshakeConn carries a TLS handshake inside prelogin packets, and then steps aside.
type handshakeConn struct {
	net.Conn
	unread   bytes.Buffer
	finished bool
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	if c.finished {
		return c.Conn.Read(p)
	}
	if c.unread.Len() == 0 {
		_, message, err := readMessage(c.Conn)
		if err != nil {
			return 0, err
		}
		c.unread.Write(message)
	}
	return c.unread.Read(p)
}

func (c *handshakeConn) Write(p []byte) (int, error) {
	if c.finished {
		return c.Conn.Write(p)
	}
	return len(p), writeMessage(c.Conn, packetPrelogin, p)
}

const headerSize, packetSize, lastPacket = 8, 4096, 1

func readMessage(r io.Reader) (kind byte, _ []byte, err error) {
	var message bytes.Buffer
	for header := make([]byte, headerSize); err == nil && header[1]&lastPacket == 0; {
		_, err = io.ReadFull(r, header)
		if err == nil {
			kind = header[0]
			_, err = io.CopyN(&message, r, int64(binary.BigEndian.Uint16(header[2:]))-headerSize)
		}
	}
	return kind, message.Bytes(), err
}

func writeMessage(w io.Writer, kind byte, message []byte) error {
	var packets []byte
	left := len(message)
	for chunk := range slices.Chunk(message, packetSize-headerSize) {
		var status byte
		left -= len(chunk)
		if left == 0 {
			status = lastPacket
		}
		packets = binary.BigEndian.AppendUint16(append(packets, kind, status), uint16(headerSize+len(chunk)))
		packets = append(append(packets, 0, 0, 1, 0), chunk...)
	}
	_, err := w.Write(packets)
	return err
}
