//! The names of a backup's parts. An encrypted backup `db` goes on in `db-part2` when its format changes.

use super::Location;

const SUFFIX: &str = "-part";

impl Location {
    /// The name of the first part, and the number of this one.
    fn part(&self) -> (&str, u32) {
        let numbered = self.name.rsplit_once(SUFFIX).and_then(|(first, digits)| {
            let number = digits.parse().ok().filter(|number: &u16| *number > 1 && number.to_string() == digits)?;
            Some((first, number.into()))
        });
        numbered.unwrap_or((&self.name, 1))
    }

    fn with_part(&self, number: u32) -> Self {
        let first = self.part().0;
        Self { name: if number > 1 { format!("{first}{SUFFIX}{number}") } else { first.into() }, ..self.clone() }
    }

    pub fn first_part(&self) -> Self {
        self.with_part(1)
    }

    pub fn next_part(&self) -> Self {
        self.with_part(self.part().1 + 1)
    }

    pub fn previous_part(&self) -> Option<Self> {
        Some(self.part().1 - 1).filter(|number| *number > 0).map(|number| self.with_part(number))
    }

    /// The part that `container` names, if it is a later one of this backup.
    pub fn later_part(&self, container: &str) -> Option<Self> {
        let number = Self::parse(container)?.part().1;
        Some(self.with_part(number)).filter(|part| number > self.part().1 && part.container() == container)
    }
}
