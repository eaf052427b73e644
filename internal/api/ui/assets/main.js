// Which view is shown, and the header.

async function status() {
  const s = await fetchJSON('api/status'), health = document.getElementById('health');
  health.textContent = s.trouble || [s.upstream, s.backfilled ? 'all states are filled' : 'backfilling'].filter(Boolean).join(' · ');
  health.className = s.trouble ? 'bad' : '';
  return s;
}

function route() {
  const [, view, key] = location.hash.split('/'), main = document.getElementById('view');
  const content = view === 'workload' ? workload() : view === 'try' && plan.canTry ? tryView() :
    view === 'query' && plan.queries[Number(key)] ? queryView(plan.queries[Number(key)]) :
      view === 'state' && statesById.has(key) ? stateView(statesById.get(key)) : overview();
  main.replaceChildren();
  fill(main, {}, [content]);
  document.title = `${main.querySelector('h1').textContent} · asapd`;
  for (const link of document.querySelectorAll('nav a')) link.toggleAttribute('aria-current', link.hash === `#/${view ?? ''}`);
  main.focus({preventScroll: true});
  scrollTo(0, 0);
}

document.getElementById('try-link').hidden = !plan.canTry;
document.getElementById('theme').addEventListener('click', () => {
  const root = document.documentElement, dark = root.className ? root.className === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.className = dark ? 'light' : 'dark';
});
addEventListener('keydown', e => {
  if (e.key !== '/' || e.target.matches('input, textarea')) return;
  e.preventDefault();
  if (location.hash !== '#/workload') history.pushState(null, '', '#/workload');
  route();
  document.getElementById('search').focus();
});
addEventListener('hashchange', route);
route();
