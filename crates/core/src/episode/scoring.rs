//! Scoring an outcome, one scorer after the other. A scorer that fails is repeated alone.

use super::{
    Input, Machine, Rival, ScorerRun, Unexpected, Work,
    conversation::Conversation,
    state::{Aside, Purpose, Scoring, State},
    texts,
};
use crate::{
    event::{Scored, ScorerFinished, ScoringFailed, Status},
    json,
    ledger::Ledger,
    plan::{Judge, Material, Message, Picture, PromptPart, ScorerKind, ScorerSpec},
    score::{
        Submission,
        verdict::{self, Scores},
    },
    wire::{Reply, Stop},
};

/// How often a scorer is tried on one outcome.
pub const SCORING_TRIES: u64 = 3;
const MASKED_ANSWER: &str = "a secret was masked in the answer, which may be all that makes it wrong; if that value \
                             is no secret, unset its variable and start a new run";
const NO_RIVAL: &str = "the cell that it is held against has no outcome";
/// A pairwise judge's score of a tie.
const TIE: f64 = 0.5;

/// Whether this is a pairwise scorer, whose other outcome only a rescore has.
fn awaits_rescore(spec: &ScorerSpec, work: &Work) -> bool {
    spec.kind.against().is_some_and(|against| work.rival(against).is_none())
}

impl Machine {
    pub(super) fn begin_scoring(&mut self, scoring: Scoring) {
        if self.known.halt.is_some() || self.known.keeps_work {
            self.scorecard.keep_for_later(scoring.work.clone());
        }
        let setup = self.cell.setup.clone();
        match setup.scorers.get(scoring.scorer) {
            None => self.end(scoring.work.status, String::new()),
            Some(spec) if self.scorecard.is_done(spec) || awaits_rescore(spec, &scoring.work) => {
                self.begin_scoring(Scoring { scorer: scoring.scorer + 1, ..scoring });
            }
            Some(spec @ ScorerSpec { kind: ScorerKind::Judge(judge), .. }) => self.ask_judge(scoring, spec, judge),
            Some(spec @ ScorerSpec { kind: ScorerKind::Panel(panel), .. }) => {
                let scores = verdict::of_panel(spec, panel, &setup.scorers, self.scorecard.scores());
                self.finish_scoring(scoring, scores, false);
            }
            Some(spec @ ScorerSpec { kind: ScorerKind::Reported, .. }) => {
                let reported = |name: &String| Some((name.clone(), *scoring.work.reported.get(name)?));
                let scores = spec.columns().iter().map(reported).collect::<Option<_>>();
                self.finish_scoring(scoring, scores.ok_or_else(|| "the program didn't report it".into()), false);
            }
            Some(spec @ ScorerSpec { kind: ScorerKind::Reward, .. }) => {
                let tests = scoring.work.state.tests.as_ref().ok_or_else(|| "the task has no tests".to_owned());
                match tests
                    .and_then(|tests| tests.scores(spec))
                    .and_then(|scores| self.refuse_taken_names(spec, scores))
                {
                    Ok(scores) => self.finish_scoring(scoring, Ok(scores), false),
                    // The tests ran once, so another try would read the same.
                    Err(error) => self.fail_scoring(scoring, error, false, false),
                }
            }
            Some(_) => self.state = State::Scoring(scoring),
        }
    }

    /// A task's tests must not be able to write another scorer's score.
    fn refuse_taken_names(&self, own: &ScorerSpec, rewards: Scores) -> Result<Scores, String> {
        let others = self.cell.setup.scorers.iter().filter(|spec| spec.name != own.name);
        match others.flat_map(ScorerSpec::columns).find(|name| rewards.contains_key(*name)) {
            Some(name) => Err(format!("the tests wrote a reward `{name}`, which is the name of another score")),
            None => Ok(rewards),
        }
    }

    /// A built-in scorer's score of the work, or why the target is unusable. `None` for any other scorer.
    pub fn built_in_score(&self, scorer: &ScorerSpec, work: &Work) -> Option<Result<f64, &'static str>> {
        self.book().score(&scorer.kind, self.submitted(work, &work.answer.text()), &self.known.target)
    }

    /// `text`, as the answer of that work to this cell's question.
    pub(crate) fn submitted<'a>(&'a self, work: &Work, text: &'a str) -> Submission<'a> {
        Submission { question: self.cell.asked(), text, is_cut_off: work.status.is_at_limit() }
    }

    pub(super) fn take_score(&mut self, scoring: Scoring, input: Input) -> Result<(), Unexpected> {
        let setup = self.cell.setup.clone();
        let spec = &setup.scorers[scoring.scorer];
        match (&spec.kind, input) {
            (ScorerKind::Command(command), Input::Ran(run)) if run.tests.is_some() == command.tests.is_some() => {
                let scores = run.scores(spec, command, &self.cell.task);
                let ScorerRun { result, tests } = run;
                self.emit(ScorerFinished { scorer: spec.name.clone(), r#try: scoring.r#try, result, tests });
                self.finish_scoring(scoring, scores, false);
            }
            (ScorerKind::Command(_), _) => return Err(self.unexpected()),
            (_, Input::Score(scores)) if scores.keys().eq(spec.columns()) && scores.values().all(|v| v.is_finite()) => {
                let reads_text = !matches!(spec.kind, ScorerKind::Custom);
                let is_in_doubt = scoring.work.is_masked && reads_text && scores.values().any(|&score| score == 0.0);
                let is_refused = is_in_doubt && self.book().conduct().outlasts_trouble;
                self.finish_scoring(scoring, if is_refused { Err(MASKED_ANSWER.into()) } else { Ok(scores) }, false);
            }
            (_, Input::ScoringFailed { error, masked }) => self.finish_scoring(scoring, Err(error), masked),
            _ => return Err(self.unexpected()),
        }
        Ok(())
    }

    fn finish_scoring(&mut self, scoring: Scoring, scores: Result<Scores, String>, masked: bool) {
        let scorer = self.cell.setup.scorers[scoring.scorer].name.clone();
        let r#try = scoring.r#try;
        match scores {
            Ok(scores) => {
                let kind = &self.cell.setup.scorers[scoring.scorer].kind;
                let extracted = self.book().extract(kind, self.submitted(&scoring.work, &scoring.work.answer.text()));
                self.scorecard.add(scores.clone(), extracted.as_ref().is_some_and(|found| found.answer.is_none()));
                self.emit(Scored { scorer, r#try, scores, extracted });
                self.begin_scoring(Scoring { scorer: scoring.scorer + 1, r#try: 1, ..scoring });
            }
            Err(error) => self.fail_scoring(scoring, error, masked, r#try < SCORING_TRIES),
        }
    }

    fn fail_scoring(&mut self, scoring: Scoring, error: String, masked: bool, tries_again: bool) {
        let scorer = self.cell.setup.scorers[scoring.scorer].name.clone();
        let reason = format!("the scorer `{scorer}` failed: {error}");
        self.emit(ScoringFailed { scorer, r#try: scoring.r#try, error, masked });
        if tries_again {
            self.begin_scoring(Scoring { r#try: scoring.r#try + 1, ..scoring });
        } else {
            self.scorecard.keep_for_later(scoring.work);
            self.end(Status::ScoringFailure, reason);
        }
    }

    fn ask_judge(&mut self, scoring: Scoring, spec: &ScorerSpec, judge: &Judge) {
        let rival = match judge.against.as_ref().and_then(|against| scoring.work.rival(against)) {
            Some(Rival::Itself) => return self.finish_scoring(scoring, Ok([(spec.name.clone(), TIE)].into()), false),
            Some(Rival::Missing) => return self.fail_scoring(scoring, NO_RIVAL.into(), false, false),
            Some(Rival::Work(work)) => Some(work.clone()),
            None => None,
        };
        let mut content = String::new();
        let mut pictures = Vec::new();
        for part in &judge.prompt {
            let (text, shown) = match part {
                PromptPart::Text(text) => (text.clone(), Vec::new()),
                PromptPart::Field(name) => match self.known.fields.get(name) {
                    Some(text) => (text.clone(), Vec::new()),
                    None => return self.fail_scoring(scoring, format!("the task has no field `{name}`"), false, false),
                },
                PromptPart::Insert(material) => {
                    // A rival's pictures are not at hand, so neither side's are shown.
                    let with_pictures = judge.sees_pictures() && (rival.is_none() || *material == Material::Input);
                    self.material(*material, &scoring.work, with_pictures)
                }
                PromptPart::Rival(material) => match &rival {
                    Some(work) => self.material(*material, work, false),
                    None => return self.fail_scoring(scoring, NO_RIVAL.into(), false, false),
                },
            };
            let start = content.len() as u64;
            pictures
                .extend(shown.into_iter().map(|picture| Picture { at: picture.at.saturating_add(start), ..picture }));
            content += &text;
        }
        content += &verdict::instructions(spec, judge);
        // The same seed would only give the same unreadable verdict again.
        let mut conversation =
            Conversation::new(&self.known, &judge.model, "", &[], &[], self.cell.seed.wrapping_add(scoring.r#try - 1));
        conversation.push(Message::User { content, pictures });
        let ledger = Ledger::of_judge(judge);
        self.aside = Some(Box::new(Aside { conversation, ledger, purpose: Purpose::Judge(scoring) }));
        self.prepare_generation();
    }

    /// The text of some material, and the pictures in it.
    fn material(&self, material: Material, work: &Work, with_pictures: bool) -> (String, Vec<Picture>) {
        let text = match material {
            Material::Input if with_pictures => return (self.cell.asked().to_owned(), self.cell.task.pictures.clone()),
            Material::Input => self.cell.asked().to_owned(),
            Material::Target => json::plain(&self.known.target),
            Material::Answer => work.answer.text().into_owned(),
            Material::Diff => work.workspace.as_ref().map(|saved| saved.diff.text().into_owned()).unwrap_or_default(),
            Material::State => work.state.of_tools().to_string(),
            Material::Trajectory => return texts::transcript(&work.trajectory, with_pictures),
        };
        (text, Vec::new())
    }

    pub(super) fn take_verdict(&mut self, scoring: Scoring, reply: Result<Reply, (Status, String)>) {
        let spec = &self.cell.setup.scorers[scoring.scorer];
        let scores = match (reply, &spec.kind) {
            // Asking again would pay for the same unknown thing.
            (Err((Status::Unexplained, cause)), _) => return self.fail_scoring(scoring, cause, false, false),
            (Err((_, cause)), _) => Err(cause),
            (Ok(reply), ScorerKind::Judge(judge)) if reply.stop == Stop::End => {
                self.book().verdict(spec, judge, &reply.text)
            }
            (Ok(reply), _) if reply.stop == Stop::Refused => Err("the judge declined".into()),
            (Ok(_), _) => Err("the judge's reply was cut off at its `tokens`".into()),
        };
        self.finish_scoring(scoring, scores, false);
    }
}
