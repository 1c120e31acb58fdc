// All that the page knows. Commands change it and call `changed`; drawing only reads it.

export const state = {
  summary: null, // What the server said last.
  place: null, // The screen in view, with its images, its selection and its ring.
  isLoading: false, // Whether other images are about to take their place.
  naming: null, // The images that get the class which is being typed.
  newClasses: [], // They can be given already, though the server has not yet answered.
  unsaved: 0,
  hasUnsavedStrokes: false, // The server has refused them, and they are kept for another try.
  refusal: null, // The text, and the images that it is about.
  loadFault: null,
  isLost: false,
};

const listeners = [];

export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());

export function classes() {
  const saved = state.summary.classes;
  return [...saved, ...state.newClasses.filter(({ id }) => !saved.some((each) => each.id === id))];
}

export const classWith = (id) => classes().find((each) => each.id === id);
