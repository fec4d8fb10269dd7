package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ballast-db/ballast/internal/keys"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/layout"
	"github.com/ballast-db/ballast/internal/names"
)

func (p *pass) secrets() children[*corev1.Secret] {
	return children[*corev1.Secret]{
		pass: p, kind: "Secret", component: names.ComponentSecret,
		cache: p.Secrets, client: p.Host.CoreV1().Secrets(p.db.Namespace),
		blank:   func() *corev1.Secret { return &corev1.Secret{} },
		content: func(secret *corev1.Secret) any { return secret.Data },
		frozen:  func(secret *corev1.Secret) bool { return secret.Immutable != nil && *secret.Immutable },
	}
}

func (p *pass) ensureSecret(ctx context.Context, name string, kind corev1.SecretType, data map[string][]byte) error {
	return p.secrets().ensure(ctx, name, func(secret *corev1.Secret) {
		secret.Type, secret.Data = cmp.Or(secret.Type, kind), data
	})
}

// ensureKeys returns a record's keys, renewed if they are due. With no record, it returns those for a first one.
func (p *pass) ensureKeys(ctx context.Context, stored *kube.Stored) (keys.Keys, error) {
	need := keys.Need{Database: p.db, ClusterDomain: p.ClusterDomain}
	var last keys.Keys
	if stored != nil {
		need.Trusted, last = stored.CA, p.Keys(stored)
	}
	if last == nil {
		var err error
		if last, need.Password, err = p.salvage(ctx); err != nil {
			return nil, err
		}
	}
	if stored == nil {
		// They may be from an attempt whose record was refused.
		need.Trusted, need.Password = last.Trust(""), nil
	}
	next, err := last.Mend(need, time.Now())
	if err != nil {
		return nil, err
	}
	p.expected = p.expected || next.Digest() != last.Digest()
	if err := p.ensureSecret(ctx, p.db.KeysSecret(), corev1.SecretTypeOpaque, next); err != nil {
		return nil, err
	}
	if stored != nil && next.Trust(stored.CA) != stored.CA {
		p.warn("AuthorityReplaced", "the key of the certificate authority was lost, so there is a new one; "+
			"clients must read ca.crt from Secret "+p.db.AppSecret()+" again")
	}
	return next, nil
}

// salvage is for keys that were deleted or edited while no controller remembered them. It reads past the cache,
// which may merely be behind.
func (p *pass) salvage(ctx context.Context) (keys.Keys, []byte, error) {
	data := map[string]map[string][]byte{}
	for _, name := range []string{p.db.KeysSecret(), p.db.AppSecret()} {
		secret, err := p.secrets().client.Get(ctx, name, metav1.GetOptions{})
		if err == nil && kube.Owns(p.db, secret) {
			data[name] = secret.Data
		} else if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("reading Secret %s: %w", name, err)
		}
	}
	return data[p.db.KeysSecret()], data[p.db.AppSecret()]["password"], nil
}

func (p *pass) ensureSecrets(ctx context.Context, stored *kube.Stored, secrets keys.Keys) error {
	engine, login, agent := stored.InForce.Engine, secrets.App(), secrets.Pair(keys.Agent)
	host, readHost := p.db.Host(p.db.Name), p.db.Host(p.db.ReadService())
	return errors.Join(
		p.ensureSecret(ctx, p.db.AgentSecret(), corev1.SecretTypeOpaque, map[string][]byte{
			layout.IdentityCertificate: agent.Certificate, layout.IdentityKey: agent.Key, layout.ControlCA: p.ControlCA,
		}),
		p.ensureSecret(ctx, p.db.AppSecret(), corev1.SecretType("servicebinding.io/"+engine.BindingType), map[string][]byte{
			"type":      []byte(engine.BindingType),
			"provider":  []byte("ballast"),
			"host":      []byte(host),
			"port":      []byte(strconv.Itoa(int(engine.Port))),
			"database":  []byte(login.Database),
			"username":  []byte(login.Username),
			"password":  []byte(login.Password),
			"uri":       []byte(engine.URI(host, login)),
			"read-host": []byte(readHost),
			"read-uri":  []byte(engine.URI(readHost, login)),
			"ca.crt":    []byte(stored.CA),
		}),
	)
}
