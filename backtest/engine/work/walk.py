"""One job's walk forward: decisions arrive in any order, and enter their ledgers in order of date."""

from backtest.core.errors import EstimationError
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.forecasts.forecasts import FAILURES
from backtest.engine.job import Book, Job, Place
from backtest.engine.ledger.accounting import Account, account_for
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.ledger import Ledger
from backtest.engine.work.keys import ForecastKeys, portfolio_keys
from backtest.engine.work.tasks import Decider, Decisions
from backtest.engine.work.track_record import TrackRecord
from backtest.execution.checkpoint import Checkpoint


class Walk:
    """At the end, `ledgers` and `accounts` hold the books that finished, and `failures` the error of each other."""

    def __init__(self, job: Job, earnings: Earnings, checkpoint: Checkpoint) -> None:
        self.job = job
        self.earnings = earnings
        self._checkpoint = checkpoint
        self._keys: dict[Place, str] = {}
        self._arrived: Decisions = {}
        self._unsaved: set[Place] = set()
        self._decider = Decider(job)  # for combinations, which are decided here and not in a task
        self.ledgers = {book: Ledger(job, earnings, book.top) for book in job.books}
        self.accounts: dict[Book, Account] = {}
        self.failures: dict[Book, EstimationError] = {}

    def resume(self, forecast_keys: ForecastKeys | None) -> list[Place]:
        """Take in the decisions that are saved, and return the places of the others."""
        if forecast_keys:
            self._keys = portfolio_keys(self.job, self.earnings, forecast_keys)
            pieces = self._checkpoint.get_many(self._keys.values())
            saved = {place: pieces[key] for place, key in self._keys.items() if key in pieces}
            self._arrived |= {place: Decision.from_piece(piece) for place, piece in saved.items()}
        unfinished = [place for place in self.job.places if place not in self._arrived]
        self._unsaved = set(unfinished)
        return unfinished

    def receive(self, decisions: Decisions, track_record: TrackRecord) -> None:
        """Enter in each ledger what is due, and save what is finished."""
        self._arrived |= {place: one for place, one in decisions.items() if place.book in self.ledgers}
        entered: Decisions = {}
        for book in list(self.ledgers):
            entered |= self._enter_due(book, track_record)
        self._save(decisions | entered)

    def _enter_due(self, book: Book, track_record: TrackRecord) -> Decisions:
        entered: Decisions = {}
        while book in self.ledgers and book not in self.accounts:
            place = Place(len(self.ledgers[book].decisions), book)
            if place in self._arrived:
                outcome = self._arrived.pop(place)
            elif self.job.strategy_at(place).is_combination and track_record.is_ready(place):
                outcome = self._combine(place, track_record)
            else:
                break
            entered[place] = outcome
            if isinstance(outcome, EstimationError):
                self._fail(book, outcome)
            else:
                self._enter(place, outcome)
        return entered

    def _combine(self, place: Place, track_record: TrackRecord) -> Decision | EstimationError:
        earlier = self.ledgers[place.book].decisions
        if earlier:
            self._decider.start_from(Place(place.formation - 1, place.book), earlier[-1])
        try:
            return self._decider.portfolio(place, track_record.forecast(place))
        except FAILURES as error:
            return self.job.failure(place, error)

    def _enter(self, place: Place, decision: Decision) -> None:
        job = self.job
        ledger = self.ledgers[place.book]
        try:
            ledger.trade(decision)
            if len(ledger.decisions) == len(job.universe.formations):
                ledger.hold_until(job.universe.stops[-1].elapsed)
                self.accounts[place.book] = account_for(job, self.earnings, ledger.holdings)
        except EstimationError as error:
            self._fail(place.book, job.failure(place, error))

    def _fail(self, book: Book, error: EstimationError) -> None:
        self.failures[book] = error
        del self.ledgers[book]

    def _save(self, decisions: Decisions) -> None:
        """A decision that depends on the path is finished, and so can be saved, only once it is in its ledger."""
        if not self._keys:
            return
        pieces = {}
        for place, decision in decisions.items():
            if place in self._unsaved and isinstance(decision, Decision) and not decision.pending:
                pieces[self._keys[place]] = decision.to_piece()
                self._unsaved.remove(place)
        self._checkpoint.put(pieces)
