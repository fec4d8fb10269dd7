// Package database stores Databases.
package database

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/ballast-db/ballast/internal/serving"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// Storage returns the storage of databases and its subresources, by path.
func Storage(deps serving.Dependencies) (map[string]rest.Storage, error) {
	main := strategy{ObjectTyper: deps.Scheme, NameGenerator: names.SimpleNameGenerator}
	store := &registry.Store{
		NewFunc:                   func() runtime.Object { return &ballast.Database{} },
		NewListFunc:               func() runtime.Object { return &ballast.DatabaseList{} },
		DefaultQualifiedResource:  v1.Resource("databases"),
		SingularQualifiedResource: v1.Resource("database"),
		PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: attributes}
		},
		BeginCreate:         admitter{deps}.beginCreate,
		CreateStrategy:      main,
		UpdateStrategy:      main,
		DeleteStrategy:      main,
		ResetFieldsStrategy: main,
		TableConvertor:      table(),
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: deps.Options, AttrFunc: attributes}); err != nil {
		return nil, err
	}
	if err := deps.Scheme.AddFieldLabelConversionFunc(v1.SchemeGroupVersion.WithKind("Database"), selectable); err != nil {
		return nil, err
	}
	status := *store
	status.UpdateStrategy, status.ResetFieldsStrategy = statusStrategy{main}, statusStrategy{main}
	return map[string]rest.Storage{
		"databases":        &databaseREST{Store: store, host: deps.Host},
		"databases/status": &statusREST{store: &status},
	}, nil
}

func selectableFields(db *ballast.Database) fields.Set {
	return generic.AddObjectMetaFieldsSet(fields.Set{"spec.engine": engineName(db), "status.phase": string(db.Status.Phase)}, &db.ObjectMeta, true)
}

func attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	db := object.(*ballast.Database)
	return db.Labels, selectableFields(db), nil
}

func selectable(label, value string) (string, string, error) {
	if !selectableFields(&ballast.Database{}).Has(label) {
		return "", "", fmt.Errorf("cannot select by %q; use metadata.name, metadata.namespace, spec.engine or status.phase", label)
	}
	return label, value, nil
}

type statusREST struct {
	store *registry.Store
}

var (
	_ rest.Storage             = (*statusREST)(nil)
	_ rest.Patcher             = (*statusREST)(nil)
	_ rest.ResetFieldsStrategy = (*statusREST)(nil)
	_ rest.TableConvertor      = (*statusREST)(nil)
)

func (r *statusREST) New() runtime.Object { return r.store.New() }

// Destroy leaves the shared store to the main resource.
func (r *statusREST) Destroy() {}

func (r *statusREST) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return r.store.Get(ctx, name, options)
}

func (r *statusREST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, onCreate rest.ValidateObjectFunc,
	onUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	return r.store.Update(ctx, name, info, onCreate, onUpdate, false, options)
}

func (r *statusREST) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return r.store.GetResetFields()
}

func (r *statusREST) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	return r.store.ConvertToTable(ctx, object, options)
}
