package driver

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"golang.org/x/text/secure/precis"

	"github.com/ballast-db/ballast/internal/engine"
)

// Grant implements engine.Driver.
func (d *Driver) Grant(ctx context.Context, logins []engine.Login) error {
	for _, login := range logins {
		if err := d.grant(ctx, login); err != nil {
			return fmt.Errorf("setting up user %q: %w", login.Username, err)
		}
	}
	return nil
}

func (d *Driver) grant(ctx context.Context, login engine.Login) error {
	if err := d.ensureRole(ctx, login.Username); err != nil {
		return err
	}
	verifier, err := scramVerifier(login.Password, []byte(rand.Text()))
	if err != nil {
		return err
	}
	if err := d.execFormatted(ctx, "ALTER ROLE %I PASSWORD %L", login.Username, verifier); err != nil {
		return err
	}
	exists, err := value[bool](ctx, d, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", login.Database)
	if err != nil || exists {
		return err
	}
	// Nobody can connect to template0, and a session in the template would block the copy.
	return d.execFormatted(ctx, "CREATE DATABASE %I OWNER %I TEMPLATE template0", login.Database, login.Username)
}

func (d *Driver) ensureRole(ctx context.Context, name string) error {
	exists, err := value[bool](ctx, d, "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)", name)
	if err != nil || exists {
		return err
	}
	return d.execFormatted(ctx, "CREATE ROLE %I LOGIN", name)
}

// scramVerifier hashes a password as RFC 5802 has it, so that the server never sees the password itself.
func scramVerifier(password string, salt []byte) (string, error) {
	const iterations = 4096
	// Like PostgreSQL, take a password that cannot be normalised as it is.
	if normal, err := precis.OpaqueString.String(password); err == nil {
		password = normal
	}
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(sign("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(sign("Server Key"))), nil
}
