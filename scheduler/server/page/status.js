// Shows how stale the page is, either because Berth's watches fail or because Berth is silent.

import { h, show } from "./dom.js";
import { duration } from "./format.js";

const GRACE = 5000; // the milliseconds by which an answer may be late
const STANDBY =
  "This replica is a standby. Attempts, waits on Permit and the room that is held for gangs " +
  "are known only to the leader.";

export class Status {
  #latest; // the replica's last answer
  #askedAt = 0;
  #dueAt = Infinity;
  #failure = "";

  constructor(badge, age, notices) {
    Object.assign(this, { badge, age, notices });
    setInterval(() => this.#draw(), 1000);
  }

  get isStandby() {
    return this.#latest?.role === "standby";
  }

  /** Records the answer to a poll sent at `askedAt`. The next poll is in `pause` milliseconds. */
  answered(latest, askedAt, pause) {
    [this.#latest, this.#askedAt, this.#failure] = [latest, askedAt, ""];
    this.#dueAt = Date.now() + (Date.now() - askedAt) + pause + GRACE;
    this.#draw();
  }

  failed(error) {
    this.#failure = `This page gets no answer from Berth, and is retrying: ${error.message}`;
    this.#draw();
  }

  #draw() {
    if (!this.#latest && !this.#failure) return;
    const isLate = Date.now() > this.#dueAt;
    const silence = this.#failure || (isLate && "This page is waiting for an answer from Berth.");
    const problems = [silence, this.#latest?.problem].filter(Boolean);
    const isPartial = !silence && this.#latest.problem && !this.#latest.age;
    const seconds = this.#latest?.age + (Date.now() - this.#askedAt) / 1000;

    show(this.badge, isPartial ? "Incomplete" : problems.length ? "Out of date" : "Live");
    show(this.age, problems.length > 0 && !isPartial && this.#latest && `${duration(seconds)} old`);
    this.badge.className = problems.length ? "bad" : "good";
    document.body.classList.toggle("stale", problems.length > 0);
    show(
      this.notices,
      problems.map((text) => h("p", { class: "notice bad" }, text)),
      this.isStandby && h("p", { class: "notice" }, STANDBY),
    );
  }
}
