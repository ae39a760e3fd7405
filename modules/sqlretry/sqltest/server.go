// Package sqltest is a scripted stand-in for SQL Server. It speaks enough of the TDS protocol for the
// real driver to log in and send commands, and answers as a test tells it to. It runs no SQL.
package sqltest

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
)

// These are the texts that stand for the protocol's own transaction requests.
const (
	Begin    = "BEGIN"
	Commit   = "COMMIT"
	Rollback = "ROLLBACK"
)

// Login is what a client sent to log in.
type Login struct {
	User, Password, Token string
	Database, Application string
	ReadOnly, Encrypted   bool
}

// Request is one command. Its parameters are not decoded.
type Request struct {
	Connection int // Counted from 1, in the order in which they were accepted.
	Login      Login
	Text       string
}

// Reply is the answer to a login or a request. The zero value is a plain success.
type Reply struct {
	Columns []string
	Rows    [][]any // Of string, int, bool, time.Time, [16]byte (a GUID as sent) and nil.
	Changed int     // The count of affected rows.
	Errors  []Error // Sent after the rows.
	Hang    bool    // Say nothing until the client cancels or leaves.
	Drop    bool    // Close the connection.
}

// Error is an error of the server. Number 1205 also ends the open transaction, as a deadlock does.
type Error struct {
	Number  int32
	Class   uint8 // Zero means 16.
	Message string
}

// Fail returns a Reply with the given errors.
func Fail(numbers ...int32) Reply {
	var reply Reply
	for _, number := range numbers {
		reply.Errors = append(reply.Errors, Error{Number: number, Message: fmt.Sprintf("scripted error %d", number)})
	}
	return reply
}

// Value returns a Reply of one row and one column.
func Value(value any) Reply { return Reply{Columns: []string{""}, Rows: [][]any{{value}}} }

// Script says how a [Server] answers. Its functions are called one at a time. Nil ones always succeed.
type Script struct {
	Login           func(Login) Reply
	Request         func(Request) Reply
	Certificates    []tls.Certificate // With none, the server does not offer encryption.
	ForceEncryption bool              // Encrypts all traffic, even for a client that does not ask for it.
	Authority       string            // The URL that is named to a client that asks where to get its token.
}

// Server listens on a loopback port.
type Server struct {
	script   Script
	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	conns    []net.Conn
	logins   []Login
	requests []Request
}

// Start returns a running Server. Close it when done.
func Start(script Script) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("sqltest: %w", err)
	}
	s := &Server{script: script, listener: listener}
	s.running.Go(s.accept)
	return s, nil
}

func (s *Server) accept() {
	for id := 1; ; id++ {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.mu.Lock()
		s.conns = append(s.conns, conn)
		if s.closed {
			conn.Close()
		}
		s.mu.Unlock()
		s.running.Go(func() {
			defer conn.Close()
			_ = (&session{server: s, id: id, conn: conn}).serve() // The client sees the connection end.
		})
	}
}

// Address returns the value for a connection string's Server key.
func (s *Server) Address() string {
	return fmt.Sprintf("127.0.0.1,%d", s.listener.Addr().(*net.TCPAddr).Port)
}

// ConnectionString returns a string that reaches s without encryption.
func (s *Server) ConnectionString() string {
	return "Server=" + s.Address() + ";Database=test;User ID=tester;Encrypt=False"
}

// Logins returns the login attempts so far.
func (s *Server) Logins() []Login {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.logins)
}

// Requests returns the requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Texts returns the text of each request so far.
func (s *Server) Texts() []string {
	var texts []string
	for _, request := range s.Requests() {
		texts = append(texts, request.Text)
	}
	return texts
}

// DropConnections closes every connection, as a failover does.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.conns = nil
}

// Close stops s and waits for its goroutines.
func (s *Server) Close() {
	s.listener.Close()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.DropConnections()
	s.running.Wait()
}

// defaultClass is the severity of an ordinary error, and deadlockNumber the error that ends a transaction.
const defaultClass, deadlockNumber = 16, 1205

// ask records an event and returns the script's reply to it.
func ask[T any](s *Server, log *[]T, event T, script func(T) Reply) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	*log = append(*log, event)
	if script == nil {
		return Reply{}
	}
	reply := script(event)
	reply.Errors = slices.Clone(reply.Errors)
	for i := range reply.Errors {
		reply.Errors[i].Class = cmp.Or(reply.Errors[i].Class, defaultClass)
	}
	return reply
}
