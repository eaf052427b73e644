// Which view is shown, the theme and the keys.

function viewAt({view, key, parameters}) {
  switch (view) {
    case '': return overview();
    case 'workload': return workloadView(parameters);
    case 'terms': return termsView(key);
    case 'try': return plan.live ? tryView(parameters) : [h('h1', {}, 'Try a query'), card('That takes the page of a running asapd.')];
    case 'state': return statesById.has(key) ? stateView(statesById.get(key)) : missingView('state', key);
    case 'query':
    case 'skipped': // an edit may have made one of the other
      if (queriesByName.has(key) && !(view === 'skipped' && skipsByName.has(key))) return queryView(queriesByName.get(key));
      return skipsByName.has(key) ? skippedView(skipsByName.get(key)) : missingView('query', key);
    default: return missingView('view', view);
  }
}

function route() {
  const main = document.getElementById('view'), here = address();
  followers = [];
  replace(main, viewAt(here));
  document.title = `${main.querySelector('h1').textContent} · asapd`;
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.hash === `#/${here.view}` ? 'page' : null;
  main.focus({preventScroll: true});
  seekPlace();
}

// withStorage does nothing where the browser allows no storage.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.className ? root.className === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.className = dark ? 'light' : 'dark';
  withStorage(storage => storage.setItem('asapd-theme', root.className));
}

function startSearch(e) {
  if (e.key !== '/' || e.target.matches('input, textarea')) return;
  e.preventDefault();
  if (address().view !== 'workload') {
    history.pushState(null, '', '#/workload');
    route();
  }
  document.getElementById('search').focus();
}

document.documentElement.className = withStorage(storage => storage.getItem('asapd-theme')) ?? '';
document.getElementById('try-link').hidden = !plan.live;
document.getElementById('theme').addEventListener('click', switchTheme);
addEventListener('keydown', startSearch);
addEventListener('hashchange', route);
route();
if (plan.live) {
  watchHealth();
  watchMeasured();
}
