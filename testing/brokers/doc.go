// Package brokers tests and times the Service Bus and Event Hubs triggers through the Azure SDK's clients.
// Its files need the build tag integration.
package brokers
