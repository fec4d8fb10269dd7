package database

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"

	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// databaseREST is the generic store, with the deletion policy applied.
type databaseREST struct {
	*registry.Store
	host kubernetes.Interface
}

var (
	_ rest.StandardStorage      = (*databaseREST)(nil)
	_ rest.ShortNamesProvider   = (*databaseREST)(nil)
	_ rest.CategoriesProvider   = (*databaseREST)(nil)
	_ rest.SingularNameProvider = (*databaseREST)(nil)
	_ rest.ResetFieldsStrategy  = (*databaseREST)(nil)
)

func (*databaseREST) ShortNames() []string { return []string{"db"} }

// Categories leaves out "all", so that kubectl delete all spares databases.
func (*databaseREST) Categories() []string { return []string{"ballast"} }

func (r *databaseREST) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	return r.Store.Delete(ctx, name, r.guard(admit, options), options)
}

func (r *databaseREST) DeleteCollection(ctx context.Context, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions, list *internalversion.ListOptions) (runtime.Object, error) {
	return r.Store.DeleteCollection(ctx, r.guard(admit, options), options, list)
}

// guard runs inside the store's compare-and-swap, on the copy that is written back. So no edit can slip between
// the check and the deletion, and a finalizer that is removed here goes in the same write.
func (r *databaseREST) guard(admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) rest.ValidateObjectFunc {
	return func(ctx context.Context, object runtime.Object) error {
		if err := admit(ctx, object); err != nil {
			return err
		}
		db := object.(*ballast.Database)
		namespace, err := r.host.CoreV1().Namespaces().Get(ctx, db.Namespace, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return apierrors.NewServiceUnavailable("cannot read the namespace: " + err.Error())
		}
		doomed := err != nil || namespace.DeletionTimestamp != nil
		if !doomed && meaning(db).DeletionPolicy == v1.DeletionPolicyProtect {
			return apierrors.NewForbidden(v1.Resource("databases"), db.Name, errors.New(
				"spec.deletionPolicy is Protect; set it to Retain, which keeps the data, or to Delete, and delete again"))
		}
		// Either way the controller has nothing to do: the namespace takes the children with it, or they are to stay.
		if doomed || orphans(options) {
			db.Finalizers = slices.DeleteFunc(slices.Clone(db.Finalizers), func(name string) bool { return name == names.Finalizer })
		}
		return nil
	}
}

func orphans(options *metav1.DeleteOptions) bool {
	if options == nil {
		return false
	}
	legacy := options.OrphanDependents //nolint:staticcheck // Old clients still send it.
	return legacy != nil && *legacy || options.PropagationPolicy != nil && *options.PropagationPolicy == metav1.DeletePropagationOrphan
}
