// +k8s:deepcopy-gen=package
// +groupName=ballast.db

// Package ballast holds the API server's internal form of the ballast.db kinds. Clients use package v1,
// which documents every field.
package ballast
