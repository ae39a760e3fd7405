//go:build integration

package integration

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/testing/testenv"
)

const gallerySchema = `
CREATE TABLE PackageRegistrations ([Key] int PRIMARY KEY, Id nvarchar(128) NOT NULL);
CREATE TABLE Packages ([Key] int PRIMARY KEY, PackageRegistrationKey int NOT NULL, Version nvarchar(64) NOT NULL,
	NormalizedVersion nvarchar(64) NULL, Hash nvarchar(256) NOT NULL, Published datetime NOT NULL, LastEdited datetime NULL);
INSERT PackageRegistrations VALUES (1, 'My.Lib');
INSERT Packages VALUES
	(1, 1, '1.0', '1.0.0', 'a+/=', '2020-01-01T00:00:00.003', NULL),
	(2, 1, '2.0-RC', '2.0.0-RC', 'b', '2020-01-01T00:00:00.003', NULL),
	(3, 1, '3.0.0', NULL, 'c', '2020-01-01T00:00:00.003', NULL),
	(4, 1, '4.0', '4.0.0', 'd', '2019-01-01T00:00:00', '2021-01-01T00:00:00'),
	(5, 1, '5.0', '5.0.0', 'has no blob', '2022-01-01T00:00:00', NULL)`

// archiveSettings returns variables for an archive between containers of the test's own.
func (c *cloud) archiveSettings(connectionString string) (variables []string, packages, backups string) {
	packages, backups = testenv.UniqueName("packages"), testenv.UniqueName("backups")
	return slices.Clip([]string{
		"GalleryDb__ConnectionString=" + connectionString,
		"Initialization__Source=" + c.azurite.BlobURL(first),
		"Initialization__PrimaryDestination=" + c.azurite.BlobURL(first),
		"Initialization__SourceContainerName=" + packages, "Initialization__DestinationContainerName=" + backups,
	}), packages, backups
}

func TestArchivePackages(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t, gallerySchema)
	c := newCloud(t, map[string]string{"GalleryDb": db.ConnectionString})
	variables, packages, backups := c.archiveSettings("$$GalleryDb$$")
	variables = append(variables, "Initialization__SecondaryDestination="+c.azurite.BlobURL(second),
		"Initialization__BatchSize=2")

	output, code := c.run("archivepackages", variables)
	require.Equal(t, 1, code, "a missing source container is no reason to skip every package: %s", output)
	assert.Empty(t, c.download(first, backups))

	for _, version := range []string{"1.0.0", "2.0.0-rc", "3.0.0", "4.0.0", "6.0.0"} {
		c.upload(first, packages, "my.lib."+version+".nupkg", version)
	}
	c.upload(first, backups, "packages/my.lib/3.0.0/c.nupkg", "already there")
	c.upload(second, backups, "cursor.json", `{"cursorDateTime": "2020-06-01T00:00:00Z"}`)
	assert.Contains(t, c.mustRun("archivepackages", variables), "my.lib.5.0.0.nupkg")
	newer := map[string]string{
		"cursor.json": `{"cursorDateTime":"2022-01-01T00:00:00Z"}`, "packages/my.lib/4.0.0/d.nupkg": "4.0.0",
	}
	assert.Equal(t, newer, c.download(second, backups))
	all := map[string]string{
		"packages/my.lib/1.0.0/a%2B%2F%3D.nupkg": "1.0.0", "packages/my.lib/2.0.0-rc/b.nupkg": "2.0.0-rc",
		"packages/my.lib/3.0.0/c.nupkg": "already there",
	}
	maps.Copy(all, newer)
	assert.Equal(t, all, c.download(first, backups))

	// A row that is committed after the cursor has passed its time.
	_, err := db.Exec(t.Context(), "INSERT Packages VALUES (6, 1, '6.0', '6.0.0', 'f', '2021-12-31T23:59:00', NULL)")
	require.NoError(t, err)
	c.mustRun("archivepackages", variables)
	all["packages/my.lib/6.0.0/f.nupkg"] = "6.0.0"
	assert.Equal(t, all, c.download(first, backups))
	assert.Equal(t, map[string]bool{"https://vault.azure.net ": true, "https://storage.azure.com ": true}, c.audiences())
}

// onePackage answers the probe, and the job's query with the package A 1.0.0.
func onePackage(r sqltest.Request) sqltest.Reply {
	if r.Text == "SELECT CONCAT(CURRENT_USER, '/', SYSTEM_USER)" {
		return sqltest.Value("dbo/archiver")
	}
	return sqltest.Reply{Columns: []string{"Key", "Id", "Version", "Hash", "Changed"}, Rows: [][]any{
		{1, "A", "1.0.0", "h", time.Unix(0, 0)},
	}}
}

// This one runs where there is no T-SQL engine.
func TestArchivePackagesWithAScriptedDatabase(t *testing.T) {
	const password = `p;w"d'$$`
	c := newCloud(t, map[string]string{"Password": password, "Key": msistorage.EmulatorKey})
	db := env.ScriptedSQL(t, sqltest.Script{Request: onePackage})
	for name, login := range map[string][]string{
		"managed identity": {"Storage_ManagedIdentityClientId=for-storage", "ManagedIdentityClientId=for-the-rest"},
		"key": {
			"Storage_UseManagedIdentity=false", "ManagedIdentityClientId=for-the-rest",
			"Initialization__Source=" + c.azurite.ConnectionString(first, "$$Key$$"),
			"Initialization__SecondaryDestination=" + c.azurite.ConnectionString(second, "$$Key$$"),
			"Initialization__PrimaryDestination=" + c.azurite.ConnectionString(first, "$$Key$$"),
		},
	} {
		variables, packages, backups := c.archiveSettings(db.ConnectionString() + ";Password=$$Password$$")
		c.upload(first, packages, "a.1.0.0.nupkg", name)
		c.mustRun("archivepackages", slices.Concat(variables, []string{
			"Initialization__SecondaryDestination=" + c.azurite.BlobURL(second),
		}, login))
		for _, account := range []string{first, second} {
			assert.Equal(t, map[string]string{
				"cursor.json": `{"cursorDateTime":"1970-01-01T00:00:00Z"}`, "packages/a/1.0.0/h.nupkg": name,
			}, c.download(account, backups))
		}
	}
	assert.Equal(t, password, db.Logins()[0].Password)
	assert.Equal(t, map[string]bool{
		"https://vault.azure.net for-the-rest": true, "https://storage.azure.com for-storage": true,
	}, c.audiences())
}
