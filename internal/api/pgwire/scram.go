package pgwire

import (
	"crypto/rand"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"
)

// authenticate is SCRAM-SHA-256 without channel binding.
func (c *session) authenticate(password string) error {
	refused := invalidPassword.Errorf("password authentication failed for user %.100q", c.user)
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return credentials(password) })
	if err != nil {
		return err
	}
	conversation := server.NewConversation()

	message, err := c.exchange(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{scramMechanism}}, pgproto3.AuthTypeSASL)
	if err != nil {
		return err
	}
	first, ok := message.(*pgproto3.SASLInitialResponse)
	if !ok || first.AuthMechanism != scramMechanism {
		return refused
	}
	challenge, err := conversation.Step(string(first.Data))
	if err != nil {
		return refused
	}

	message, err = c.exchange(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, pgproto3.AuthTypeSASLContinue)
	if err != nil {
		return err
	}
	final, ok := message.(*pgproto3.SASLResponse)
	if !ok {
		return refused
	}
	signature, err := conversation.Step(string(final.Data))
	if err != nil || !conversation.Valid() {
		return refused
	}
	c.wire.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte(signature)})
	return nil
}

func scramClient(password string) (*scram.Client, error) {
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil { // clients too use a password as it is if SASLprep refuses it
		return scram.SHA256.NewClientUnprepped("", password, "")
	}
	return client, nil
}

func credentials(password string) (scram.StoredCredentials, error) {
	const iterations = 4096
	client, err := scramClient(password)
	if err != nil {
		return scram.StoredCredentials{}, err
	}
	return client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: iterations})
}
