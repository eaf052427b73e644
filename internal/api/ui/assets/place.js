// Where the reader is. The address holds what a link should bring back, and the browser's history the rest.

function address() {
  const [, view, key, parameters] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash);
  return {view, key: decoded(key), parameters: new URLSearchParams(parameters)};
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // it then names nothing, and the view says so
  }
}

// setParameters changes the address without a new entry in the history.
function setParameters(values) {
  const given = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  history.replaceState(history.state, '', `#/${address().view}${given.size ? '?' : ''}${given}`);
}

const remember = values => history.replaceState({...history.state, ...values}, '');
const recall = key => history.state?.[key];

// Parts of a view come later, so the place is sought again until the reader moves.
let placeSought = null;

function returnToPlace() {
  if (!placeSought) return;
  const {scroll, link} = placeSought;
  [...document.querySelectorAll('main a')].find(a => a.getAttribute('href') === link)?.focus({preventScroll: true});
  scrollTo(0, scroll);
}

function seekPlace() {
  placeSought = recall('place');
  scrollTo(0, 0);
  returnToPlace();
}

history.scrollRestoration = 'manual';
for (const move of ['wheel', 'keydown', 'pointerdown']) addEventListener(move, () => { placeSought = null; }, {passive: true});
addEventListener('click', e => remember({place: {scroll: scrollY, link: e.target.closest('a')?.getAttribute('href')}}), true);
