//go:build integration

package browser

import (
	"database/sql"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/testing/testenv"
)

var env = testenv.New()

func TestMain(m *testing.M) {
	if database := os.Getenv(envNodeDatabase); database != "" {
		os.Exit(runNode(database))
	}
	// A case mostly waits for its page, so more run at once than there are cores. The flag -parallel still overrides this.
	const mostAtOnce = 8
	_ = flag.Set("test.parallel", strconv.Itoa(min(runtime.GOMAXPROCS(0)+1, mostAtOnce)))
	os.Exit(env.Run(m))
}

// trial is one case on one store.
type trial struct {
	*testing.T
	postgres bool
}

func TestOnSQLite(t *testing.T) { runCases(t, false, aDeletedOrReplacedFileIsNotHealthy) }

func TestOnPostgres(t *testing.T) { runCases(t, true, aStoppedServerIsNotHealthy) }

// runCases runs the cases that every store shares, and then its own. Each has a database and a browser to itself.
func runCases(t *testing.T, postgres bool, own ...func(*trial)) {
	for _, run := range append(sharedCases(), own...) {
		name := runtime.FuncForPC(reflect.ValueOf(run).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			run(&trial{t, postgres})
		})
	}
}

func sharedCases() []func(*trial) {
	return []func(*trial){
		everyPage, aReaderHasNoActions, emptyAndErrorStates, findingJobs, signingInWithAToken,
		signingInWithTheLinkOfTheRun, aLogIsLive,

		fixingAFailureByKeyboard, actionsOnJobs, actionsOnQueuesAndSettings, actionsOnRecurringJobs,

		backDoesNotMoveTicksToOtherJobs, afterBackTheFiltersMatchTheList, aKindChosenByKeyboardIsApplied,
		groupsHoldStillUnderThePointer, aDoubleClickResumesOneQueue, aDoubleTapDoesNotAnswerItsOwnConfirmation,
		retryRefusesAJobThatHasSinceSucceeded, aSearchForAKeyStaysOneAfterItsJobIsDeleted,
		aLimitIsEditedFromItsPresentValues, aRetentionIsNotSavedOverAColleaguesChange,

		aConfirmationNamesWhatItWillHit, deletingALongSearchStatesItsTrueCount, backStopsALongDelete,
		aLateAnswerLeavesAnotherDialogAlone, aHungServerIsReportedInTheDialog,

		steeringAFlow,

		aKilledNodeIsNotHealthy, aFrozenNodeIsNotHealthy, overdueJobsWithoutAWorkerAreNotHealthy,
		aLockedDatabaseIsNotBlamedOnANode, aLaggingReplicaIsNamedAndHidesNothing, retriesBehindOtherJobsAreNotHealthy,
		failedMailsMakeOneGroup, groupsAreByCauseAndSayWhenTheyAreMixed, everyGroupIsOnSomePage,

		theFailedOneOfManyParentsIsDrawn, theStuckMemberOfALargeBatchIsShown, anArrowThatSkipsAColumnAvoidsItsBoxes,
		theAdviceOfAChainPointsAtItsRoot, anAlertThatWasNotNeededOffersNoRetry, aRetryIsNotOfferedWhileItsKeyIsTaken,

		pagingShowsEachJobOnceWhileWorkersRun, aShortIDTheStartOfOneAndALimitKeyAreFound, timesAndKindsFilterAsTheySay,
		longNamesAndSchedulesAreShownWhole, aLogHoldsStillForItsReader, attemptsAfterARetryGoOnCounting,

		formsRefuseInPlainWords, anAuthorizerSendsABrowserToItsOwnSignInPage, redirectsStayBelowAProxysPath,

		steeringKeys, aKindShowsItsFailureRateAndRunTimes, aJobAtALimitSaysSo, editingAPayloadKeepsItsSecret,
	}
}

// part runs a part of a case under a name of its own.
func (t *trial) part(name string, run func(*trial)) {
	t.Run(name, func(inner *testing.T) { run(&trial{inner, t.postgres}) })
}

// newDatabase returns the path or the URL of an empty database.
func (t *trial) newDatabase() string {
	if t.postgres {
		return env.Postgres(t).NewDatabase(t)
	}
	return filepath.Join(t.TempDir(), "jobs.db")
}

// store is what the cases need of either store.
type store interface {
	queue.Store
	DB() *sql.DB
	Close() error
}

// openStore opens a database until the case ends. Its clock is now.
func (t *trial) openStore(database string, now func() time.Time) store {
	var opened store
	var err error
	if t.postgres {
		offset := func() time.Duration { return time.Until(now()).Round(time.Second) }
		opened, err = pgstore.Open(t.Context(), database, pgstore.Config{ClockOffset: offset})
	} else {
		opened, err = sqlitestore.Open(t.Context(), database, sqlitestore.Clock(now))
	}
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			assert.ErrorIs(t, err, queue.ErrUnusable) // One case takes the file away.
		}
	})
	return opened
}
