//! What each key does.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use sprag_protocol::{api::Status, steer::Action};

use super::{
    form::{Deed, Form, Next, Question},
    model::{Model, Sheet},
};
use crate::follow::steer;

const HELP: &str = "\
Up, Down, k, j     Choose a state or a step
f                  Follow the work again
PgUp, PgDn         Scroll; so do b and Space
Home, End, g, G    Go to the start or the end

a                  Answer the open gate
d                  Read the diff
s                  Tell the agent something, after its current tool call
i                  Tell it now, and cut that call short
x                  Stop its turn
p                  Pause the run, or resume it
t                  Attach a terminal to the workspace
c                  Cancel the run

Esc                Close this, or drop a question
q, Ctrl-C          Leave. The run goes on";

impl Model {
    pub fn input(&mut self, event: Event) -> Option<Deed> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            // Pasted text is never taken for keys.
            Event::Paste(text) => {
                self.form.as_mut()?.typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
                None
            }
            _ => None,
        }
    }

    fn key(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent) -> Option<Deed> {
        let (control, page) = (modifiers.contains(KeyModifiers::CONTROL), self.page as isize);
        match (code, &mut self.form) {
            (KeyCode::Char('c'), None) if control => return Some(Deed::Leave),
            (KeyCode::Char('c'), Some(_)) if control => self.form = None,
            (KeyCode::Char('u'), Some(form)) if control => form.typed.clear(),
            _ if control => {}
            (KeyCode::Esc, Some(_)) => self.form = None,
            (KeyCode::Char(character), Some(form)) => form.typed.push(character),
            (KeyCode::Backspace, Some(form)) => _ = form.typed.pop(),
            (KeyCode::Enter, Some(_)) => return self.enter(),
            (KeyCode::PageUp | KeyCode::Char('b'), _) => self.scroll_by(page),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => self.scroll_by(-page),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.scroll_by(isize::MAX / 2),
            (KeyCode::End | KeyCode::Char('G'), _) => self.scroll_by(-isize::MAX),
            (KeyCode::Up | KeyCode::Char('k'), _) if self.sheet.is_some() => self.scroll_by(1),
            (KeyCode::Down | KeyCode::Char('j'), _) if self.sheet.is_some() => self.scroll_by(-1),
            (KeyCode::Esc | KeyCode::Char('q'), _) if self.sheet.is_some() => self.sheet = None,
            (KeyCode::Up | KeyCode::Char('k'), None) => {
                self.choose(self.selected().saturating_sub(1))
            }
            (KeyCode::Down | KeyCode::Char('j'), None) => self.choose(self.selected() + 1),
            (KeyCode::Esc, None) => self.news = None,
            (KeyCode::Char(character), None) => {
                self.news = None;
                return self.command(character).unwrap_or_else(|why| {
                    self.news = Some(why.to_owned());
                    None
                });
            }
            _ => {}
        }
        None
    }

    fn command(&mut self, key: char) -> Result<Option<Deed>, &'static str> {
        let question = match key {
            'q' => return Ok(Some(Deed::Leave)),
            'd' => return Ok(Some(Deed::Diff(self.gate().cloned()))),
            't' if self.run.workspaces.is_empty() => return Err("The run has no workspace."),
            't' => return Ok(Some(Deed::Attach)),
            'a' | 's' | 'i' | 'x' | 'p' | 'c' if self.run.status.is_over() => {
                return Err("The run has ended.");
            }
            'p' if self.run.status == Status::Paused => return Ok(Some(Deed::Resume)),
            'p' => {
                return Ok(Some(Deed::Steer(steer::request(Action::Pause, String::new(), None))));
            }
            'a' => match &self.run.gates[..] {
                [] => return Err("No gate is open."),
                [only] => Some(Question::Event(only.clone())),
                several => Some(Question::Gate(several.to_vec())),
            },
            's' => Some(Question::Message(Action::Message, self.turn()?)),
            'i' => Some(Question::Message(Action::Interrupt, self.turn()?)),
            'x' => Some(Question::Stop(self.turn()?)),
            'c' => Some(Question::Cancel),
            'f' => {
                (self.chosen, self.scroll.0) = (None, 0);
                None
            }
            '?' => {
                self.sheet = Some(Sheet { title: "Keys".into(), text: HELP.into(), top: 0 });
                None
            }
            _ => None,
        };
        self.form = question.map(Form::new);
        Ok(None)
    }

    fn enter(&mut self) -> Option<Deed> {
        self.news = None;
        match self.form.take()?.enter() {
            Next::Ask(question) => self.form = Some(Form::new(question)),
            Next::Again(question, why) => {
                (self.form, self.news) = (Some(Form::new(question)), Some(why))
            }
            Next::Do(deed) => {
                self.sheet = None;
                return Some(deed);
            }
            Next::Nothing => {}
        }
        None
    }
}
