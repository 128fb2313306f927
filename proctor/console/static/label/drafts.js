// What a rater has entered for a rollout and not saved. It outlives the tab, and the page always says that it is there.

const BLANK = { flags: [], confidence: "", note: "", moment_s: null, stages_completed: null };

export const detailsOf = (label) => Object.fromEntries(Object.keys(BLANK).map((name) => [name, label?.[name] ?? BLANK[name]]));

const storedAs = (rater, role, handle) => `proctor.draft ${rater.toLowerCase()} ${role} ${handle}`;

export const hasDraft = (...owner) => storedAs(...owner) in localStorage;

/** `saved` is the label whose details the draft starts from, if there is one. */
export function openDraft(rater, role, handle, saved) {
  const name = storedAs(rater, role, handle);
  const details = JSON.parse(localStorage.getItem(name)) ?? detailsOf(saved);
  const isUnsaved = () => JSON.stringify(details) !== JSON.stringify(detailsOf(saved));
  const forget = () => localStorage.removeItem(name);

  function change(changes) {
    Object.assign(details, changes);
    if (isUnsaved()) localStorage.setItem(name, JSON.stringify(details));
    else forget();
  }

  change({});
  return { details, isUnsaved, change, forget };
}
