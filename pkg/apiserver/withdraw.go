package apiserver

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// withdrawWith removes the APIService once Ballast's own namespace is deleted, in the five seconds before Kubernetes
// starts to empty it. With one that nobody serves, neither that namespace nor any other would finish deleting.
func withdrawWith(ctx context.Context, namespace string, host kubernetes.Interface, shared informers.SharedInformerFactory) error {
	look := func(object any) {
		if own, ok := object.(*corev1.Namespace); !ok || own.Name != namespace || own.DeletionTimestamp == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if err := host.Discovery().RESTClient().Delete().AbsPath(apiServicePath).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
			klog.ErrorS(err, "Cannot remove the APIService")
		}
	}
	_, err := shared.Core().V1().Namespaces().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, next any) { look(next) }})
	return err
}
