// Package postgres reads the tables of a PostgreSQL server. It needs only SELECT, and installs nothing.
//
// Tables are found in the catalog, and read by binary COPY. Changes are found by comparing a digest of each
// block of time; signs, which are nearly free, say when that is worth doing. [Server.Compare] says whether
// asapd answers a query as the server would, and [Server.Ask] has the server answer it.
package postgres
