//! Messages, stops and pauses, and terminals that wait for a person.
