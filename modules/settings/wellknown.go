package settings

import (
	"fmt"
	"net/mail"
)

// ServiceBus is the section that names a Service Bus topic, and a subscription for those that read it.
type ServiceBus struct {
	ConnectionString string `settings:",required"`
	TopicPath        string `settings:",required"`
	SubscriptionName string
}

// SectionName returns "ServiceBus".
func (ServiceBus) SectionName() string { return "ServiceBus" }

// ValidationStorage is the section that names the storage account of package validation.
type ValidationStorage struct {
	ConnectionString string `settings:",required"`
}

// SectionName returns "ValidationStorage".
func (ValidationStorage) SectionName() string { return "ValidationStorage" }

// Email is the section of a job that sends mail through a Service Bus topic.
type Email struct {
	GalleryOwner           string `settings:",required"` // As "Name <address>".
	GalleryNoReplyAddress  string `settings:",required"` // As "Name <address>".
	ServiceBus             ServiceBus
	PackageURLTemplate     string
	PackageSupportTemplate string
	EmailSettingsURL       string
	AnnouncementsURL       string
	TwitterURL             string
}

// SectionName returns "Email".
func (Email) SectionName() string { return "Email" }

// Validate checks the two addresses.
func (e Email) Validate() error {
	for _, field := range [][2]string{
		{"GalleryOwner", e.GalleryOwner}, {"GalleryNoReplyAddress", e.GalleryNoReplyAddress},
	} {
		if _, err := mail.ParseAddress(field[1]); err != nil {
			return fmt.Errorf("%s must have the form Name <someone@example.com>", field[0])
		}
	}
	return nil
}
