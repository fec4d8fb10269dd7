package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/ballast-db/ballast/internal/pki"
)

// ControlAuthority is the Secret of the authority that agents trust the control plane by.
const ControlAuthority = "ballast-controller-ca"

// Authority returns the certificate authority in the named Secret, and makes it if there is none.
// Replicas that race get the same one.
func Authority(ctx context.Context, secrets corev1client.SecretInterface, name string) (*pki.Authority, error) {
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if err = createAuthority(ctx, secrets, name); err == nil || apierrors.IsAlreadyExists(err) {
			secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("getting Secret %s: %w", name, err)
	}
	authority, err := pki.LoadAuthority(pki.Pair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]})
	if err != nil {
		return nil, fmt.Errorf("delete Secret %s to have it made again: %w", name, err)
	}
	return authority, nil
}

func createAuthority(ctx context.Context, secrets corev1client.SecretInterface, name string) error {
	authority, err := pki.NewAuthority(name, 10*pki.Year, time.Now())
	if err != nil {
		return err
	}
	_, err = secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: authority.Certificate, corev1.TLSPrivateKeyKey: authority.Key},
	}, metav1.CreateOptions{})
	return err
}
