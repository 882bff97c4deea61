package session

import (
	"errors"

	"github.com/dfs/dfs/master/credentials"
	"github.com/dfs/dfs/proto/pb"
)

// maxClientName has room for a host name and a mount point.
const maxClientName = 4500

// Credentials is the list of credentials of this reign.
func (s *Service) Credentials() *credentials.Registry { return s.credentials }

// checkCredential refuses a client whose credential is not in force. One that names
// another credential's session gets a new one, as if that had ended.
func (s *Service) checkCredential(c *conn, hello *pb.Hello) error {
	ss := s.sessions[hello.Session]
	if ss != nil && ss.record.Credential != c.credential.GetID() {
		ss, hello.Session = nil, 0
	}
	refusal := s.credentials.Refusal(c.credential)
	if len(hello.Name) > maxClientName {
		refusal = "the client's name is too long"
	}
	if refusal == "" {
		return nil
	}
	if ss != nil && !ss.record.Lapsed {
		s.lapse(ss) // A client gives up its caches before it says hello.
	}
	c.stream.Queue(&pb.ToClient{Refusal: refusal})
	return errors.New(refusal)
}

// enforceCredential cuts off a session whose credential has ended. It then lapses like any other.
func (s *Service) enforceCredential(ss *session) {
	if !s.credentials.Honours(ss.record.Credential) {
		s.detach(ss.conn)
	}
}
