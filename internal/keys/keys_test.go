package keys

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/pki"
)

func made(t *testing.T) (Keys, Need) {
	need := Need{Database: names.Database{Namespace: "team", Name: "shop"}, ClusterDomain: "example.internal"}
	k, err := Keys(nil).Mend(need, time.Now())
	require.NoError(t, err)
	need.Trusted = k.Trust("")
	return k, need
}

func verify(t *testing.T, pair pki.Pair, trusted, host string) error {
	parsed, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	require.NoError(t, err)
	_, err = parsed.Leaf.Verify(x509.VerifyOptions{Roots: pki.Pool([]byte(trusted)), DNSName: host})
	return err
}

func TestTheServersCertificateCoversEveryNameOfIt(t *testing.T) {
	k, need := made(t)
	for _, host := range []string{"shop", "shop-read.team", "shop.team.svc", "shop-read.team.svc.example.internal", "shop-7.shop-members.team.svc", "localhost"} {
		require.NoError(t, verify(t, k.Pair(Server), need.Trusted, host))
	}
	require.Error(t, verify(t, k.Pair(Server), need.Trusted, AgentHost(need.Database)))
	require.Error(t, verify(t, k.Pair(Agent), need.Trusted, "shop"))
}

func TestCertificatesAreRenewedOnlyWhenDue(t *testing.T) {
	k, need := made(t)
	same, err := k.Mend(need, time.Now().AddDate(0, 7, 0))
	require.NoError(t, err)
	require.Equal(t, k.Digest(), same.Digest())

	renewed, err := k.Mend(need, time.Now().AddDate(0, 9, 0))
	require.NoError(t, err)
	require.NotEqual(t, k.Pair(Server), renewed.Pair(Server))
	require.Equal(t, k.Pair(Authority), renewed.Pair(Authority))
	require.Equal(t, k.App(), renewed.App())
}

func TestAnAuthorityThatTheRecordDoesNotListIsNotAdopted(t *testing.T) {
	k, need := made(t)
	other, _ := made(t)
	planted := maps.Clone(k)
	planted.set(Authority, other.Pair(Authority))
	mended, err := planted.Mend(need, time.Now())
	require.NoError(t, err)
	trusted := mended.Trust(need.Trusted)
	require.NoError(t, verify(t, mended.Pair(Server), trusted, "shop"))
	require.NoError(t, verify(t, k.Pair(Server), trusted, "shop"))
	require.Error(t, verify(t, other.Pair(Server), trusted, "shop"))
}
