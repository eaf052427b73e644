package tpch

import "github.com/asapd/asapd/ir"

// handPlans are the 22 queries as planned by hand. They lean on the engine's passing the keys of a
// join's build side to the scans of its probe side, so the most selective input is built first.
var handPlans = [...]func(catalog) rel{q1, q2, q3, q4, q5, q6, q7, q8, q9, q10, q11, q12, q13, q14, q15, q16, q17, q18, q19, q20, q21, q22}

const volume = "l_extendedprice * (1 - l_discount)"

var (
	semi         = ir.Join{Kind: ir.SemiJoin}
	semiHoldLeft = ir.Join{Kind: ir.SemiJoin, BuildLeft: true}
	antiHoldLeft = ir.Join{Kind: ir.AntiJoin, BuildLeft: true}
)

func during(column, from, to string) string {
	return column + " >= date '" + from + "' AND " + column + " < date '" + to + "'"
}

func (c catalog) nationsOf(region, columns string) rel {
	return c.scan("nation", "n_nationkey n_regionkey "+columns, "").
		probe(c.scan("region", "r_regionkey", "r_name = '"+region+"'"), "n_regionkey = r_regionkey")
}

func (c catalog) suppliersOf(nation, columns string) rel {
	return c.scan("supplier", "s_suppkey s_nationkey "+columns, "").
		probe(c.scan("nation", "n_nationkey", "n_name = '"+nation+"'"), "s_nationkey = n_nationkey")
}

func q1(c catalog) rel {
	return c.scan("lineitem", "l_quantity l_extendedprice l_discount l_tax l_returnflag l_linestatus", "l_shipdate <= date '1998-09-02'").
		then("l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum("+volume+"), sum("+volume+" * (1 + l_tax)), "+
			"avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)", "GROUP BY 1, 2 ORDER BY 1, 2")
}

func q2(c catalog) rel {
	suppliers := c.scan("supplier", "s_suppkey s_name s_address s_nationkey s_phone s_acctbal s_comment", "").
		probe(c.nationsOf("EUROPE", "n_name"), "s_nationkey = n_nationkey")
	offers := c.scan("partsupp", "ps_partkey ps_suppkey ps_supplycost", "").
		probe(c.scan("part", "p_partkey p_mfgr", "p_size = 15 AND p_type LIKE '%BRASS'"), "ps_partkey = p_partkey").
		probe(suppliers, "ps_suppkey = s_suppkey")
	return offers.probe(offers.then("p_partkey AS part, min(ps_supplycost) AS cost", "GROUP BY 1"), "p_partkey = part AND ps_supplycost = cost").
		then("s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment", "ORDER BY 1 DESC, 3, 2, 4 LIMIT 100")
}

func q3(c catalog) rel {
	orders := c.scan("orders", "o_orderkey o_custkey o_orderdate o_shippriority", "o_orderdate < date '1995-03-15'").
		probe(c.scan("customer", "c_custkey", "c_mktsegment = 'BUILDING'"), "o_custkey = c_custkey")
	return c.scan("lineitem", "l_orderkey l_extendedprice l_discount", "l_shipdate > date '1995-03-15'").probe(orders, "l_orderkey = o_orderkey").
		then("l_orderkey, sum("+volume+"), o_orderdate, o_shippriority", "GROUP BY 1, 3, 4 ORDER BY 2 DESC, 3 LIMIT 10")
}

func q4(c catalog) rel {
	return c.scan("orders", "o_orderkey o_orderpriority", during("o_orderdate", "1993-07-01", "1993-10-01")).
		join(semiHoldLeft, c.scan("lineitem", "l_orderkey", "l_commitdate < l_receiptdate"), "o_orderkey = l_orderkey").
		then("o_orderpriority, count(*)", "GROUP BY 1 ORDER BY 1")
}

func q5(c catalog) rel {
	customers := c.scan("customer", "c_custkey c_nationkey", "").probe(c.nationsOf("ASIA", "n_name"), "c_nationkey = n_nationkey")
	orders := c.scan("orders", "o_orderkey o_custkey", during("o_orderdate", "1994-01-01", "1995-01-01")).probe(customers, "o_custkey = c_custkey")
	return c.scan("lineitem", "l_orderkey l_suppkey l_extendedprice l_discount", "").probe(orders, "l_orderkey = o_orderkey").
		probe(c.scan("supplier", "s_suppkey s_nationkey", ""), "l_suppkey = s_suppkey AND c_nationkey = s_nationkey").
		then("n_name, sum("+volume+")", "GROUP BY 1 ORDER BY 2 DESC")
}

func q6(c catalog) rel {
	return c.scan("lineitem", "l_extendedprice l_discount", during("l_shipdate", "1994-01-01", "1995-01-01")+
		" AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24").then("sum(l_extendedprice * l_discount)", "")
}

func q7(c catalog) rel {
	nations := c.scan("nation", "n_nationkey n_name", "n_name IN ('FRANCE', 'GERMANY')")
	suppliers := c.scan("supplier", "s_suppkey s_nationkey", "").probe(nations.as("supp_key supp_nation"), "s_nationkey = supp_key")
	customers := c.scan("customer", "c_custkey c_nationkey", "").probe(nations.as("cust_key cust_nation"), "c_nationkey = cust_key")
	orders := c.scan("orders", "o_orderkey o_custkey", "").probe(customers, "o_custkey = c_custkey")
	return c.scan("lineitem", "l_orderkey l_suppkey l_extendedprice l_discount l_shipdate", during("l_shipdate", "1995-01-01", "1997-01-01")).
		probe(suppliers, "l_suppkey = s_suppkey").probe(orders, "l_orderkey = o_orderkey AND supp_key <> cust_key").
		then("supp_nation, cust_nation, extract(year FROM l_shipdate), sum("+volume+")", "GROUP BY 1, 2, 3 ORDER BY 1, 2, 3")
}

func q8(c catalog) rel {
	items := c.scan("lineitem", "l_orderkey l_partkey l_suppkey l_extendedprice l_discount", "").
		probe(c.scan("part", "p_partkey", "p_type = 'ECONOMY ANODIZED STEEL'"), "l_partkey = p_partkey")
	orders := c.scan("orders", "o_orderkey o_custkey o_orderdate", during("o_orderdate", "1995-01-01", "1997-01-01")).probe(items, "o_orderkey = l_orderkey")
	sales := c.scan("customer", "c_custkey c_nationkey", "").probe(orders, "c_custkey = o_custkey").probe(c.nationsOf("AMERICA", ""), "c_nationkey = n_nationkey")
	return c.scan("supplier", "s_suppkey s_nationkey", "").probe(sales, "s_suppkey = l_suppkey").
		probe(c.scan("nation", "n_nationkey n_name", "").as("supp_key nation"), "s_nationkey = supp_key").
		then("extract(year FROM o_orderdate), sum(CASE WHEN nation = 'BRAZIL' THEN "+volume+" ELSE 0 END) / sum("+volume+")", "GROUP BY 1 ORDER BY 1")
}

func q9(c catalog) rel {
	suppliers := c.scan("supplier", "s_suppkey s_nationkey", "").probe(c.scan("nation", "n_nationkey n_name", ""), "s_nationkey = n_nationkey")
	offers := c.scan("partsupp", "ps_partkey ps_suppkey ps_supplycost", "").
		probe(c.scan("part", "p_partkey", "p_name LIKE '%green%'"), "ps_partkey = p_partkey").probe(suppliers, "ps_suppkey = s_suppkey")
	items := c.scan("lineitem", "l_orderkey l_partkey l_suppkey l_quantity l_extendedprice l_discount", "").
		probe(offers, "l_partkey = ps_partkey AND l_suppkey = ps_suppkey").
		then("l_orderkey, n_name, "+volume+" - ps_supplycost * l_quantity AS amount", "")
	return c.scan("orders", "o_orderkey o_orderdate", "").probe(items, "o_orderkey = l_orderkey").
		then("n_name, extract(year FROM o_orderdate), sum(amount)", "GROUP BY 1, 2 ORDER BY 1, 2 DESC")
}

func q10(c catalog) rel {
	items := c.scan("lineitem", "l_orderkey l_extendedprice l_discount", "l_returnflag = 'R'").
		probe(c.scan("orders", "o_orderkey o_custkey", during("o_orderdate", "1993-10-01", "1994-01-01")), "l_orderkey = o_orderkey")
	return c.scan("customer", "c_custkey c_name c_address c_nationkey c_phone c_acctbal c_comment", "").probe(items, "c_custkey = o_custkey").
		probe(c.scan("nation", "n_nationkey n_name", ""), "c_nationkey = n_nationkey").
		then("c_custkey, c_name, sum("+volume+"), c_acctbal, n_name, c_address, c_phone, c_comment", "GROUP BY 1, 2, 4, 5, 6, 7, 8 ORDER BY 3 DESC LIMIT 20")
}

func q11(c catalog) rel {
	values := c.scan("partsupp", "ps_partkey ps_suppkey ps_availqty ps_supplycost", "").probe(c.suppliersOf("GERMANY", ""), "ps_suppkey = s_suppkey").
		then("ps_partkey, sum(ps_supplycost * ps_availqty) AS value", "GROUP BY 1")
	return values.probe(values.then("sum(value) * 0.0001000000 AS least", ""), "value > least").then("ps_partkey, value", "ORDER BY 2 DESC")
}

func q12(c catalog) rel {
	items := c.scan("lineitem", "l_orderkey l_shipmode", during("l_receiptdate", "1994-01-01", "1995-01-01")+
		" AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate AND l_shipmode IN ('MAIL', 'SHIP')")
	return c.scan("orders", "o_orderkey o_orderpriority", "").probe(items, "o_orderkey = l_orderkey").
		then("l_shipmode, count(*) FILTER (WHERE o_orderpriority IN ('1-URGENT', '2-HIGH')), "+
			"count(*) FILTER (WHERE o_orderpriority NOT IN ('1-URGENT', '2-HIGH'))", "GROUP BY 1 ORDER BY 1")
}

func q13(c catalog) rel {
	return c.scan("customer", "c_custkey", "").
		join(ir.Join{Kind: ir.LeftJoin, BuildLeft: true}, c.scan("orders", "o_orderkey o_custkey", "o_comment NOT LIKE '%special%requests%'"), "c_custkey = o_custkey").
		then("c_custkey, count(o_orderkey) AS c_count", "GROUP BY 1").then("c_count, count(*)", "GROUP BY 1 ORDER BY 2 DESC, 1 DESC")
}

func q14(c catalog) rel {
	items := c.scan("lineitem", "l_partkey l_extendedprice l_discount", during("l_shipdate", "1995-09-01", "1995-10-01"))
	return c.scan("part", "p_partkey p_type", "").probe(items, "p_partkey = l_partkey").
		then("100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN "+volume+" ELSE 0 END) / sum("+volume+")", "")
}

func q15(c catalog) rel {
	revenue := c.scan("lineitem", "l_suppkey l_extendedprice l_discount", during("l_shipdate", "1996-01-01", "1996-04-01")).
		then("l_suppkey, sum("+volume+") AS total", "GROUP BY 1")
	return c.scan("supplier", "s_suppkey s_name s_address s_phone", "").
		probe(revenue.probe(revenue.then("max(total) AS best", ""), "total = best"), "s_suppkey = l_suppkey").
		then("s_suppkey, s_name, s_address, s_phone, total", "ORDER BY 1")
}

func q16(c catalog) rel {
	parts := c.scan("part", "p_partkey p_brand p_type p_size",
		"p_size IN (49, 14, 23, 45, 19, 3, 36, 9) AND p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%'")
	return c.scan("partsupp", "ps_partkey ps_suppkey", "").probe(parts, "ps_partkey = p_partkey").
		join(ir.Join{Kind: ir.MarkJoin}, c.scan("supplier", "s_suppkey", "s_comment LIKE '%Customer%Complaints%'"), "ps_suppkey = s_suppkey").
		then("p_brand, p_type, p_size, count(DISTINCT ps_suppkey)", "WHERE NOT mark GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3")
}

func q17(c catalog) rel {
	items := c.scan("lineitem", "l_partkey l_quantity l_extendedprice", "").
		probe(c.scan("part", "p_partkey", "p_container = 'MED BOX' AND p_brand = 'Brand#23'"), "l_partkey = p_partkey")
	return items.probe(items.then("l_partkey AS part, 0.2 * avg(l_quantity) AS small", "GROUP BY 1"), "l_partkey = part AND l_quantity < small").
		then("sum(l_extendedprice) / 7.0", "")
}

func q18(c catalog) rel {
	large := c.scan("lineitem", "l_orderkey l_quantity", "").then("l_orderkey, sum(l_quantity) AS quantity", "GROUP BY 1 HAVING sum(l_quantity) > 300")
	orders := c.scan("orders", "o_orderkey o_custkey o_totalprice o_orderdate", "").probe(large, "o_orderkey = l_orderkey")
	return c.scan("customer", "c_custkey c_name", "").probe(orders, "c_custkey = o_custkey").
		then("c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(quantity)", "GROUP BY 1, 2, 3, 4, 5 ORDER BY 5 DESC, 4 LIMIT 100")
}

func q19(c catalog) rel {
	parts := c.scan("part", "p_partkey p_brand", `p_size BETWEEN 1 AND 15 AND (
		p_brand = 'Brand#12' AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG') AND p_size <= 5 OR
		p_brand = 'Brand#23' AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK') AND p_size <= 10 OR
		p_brand = 'Brand#34' AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG'))`)
	return c.scan("lineitem", "l_partkey l_quantity l_extendedprice l_discount", "l_shipinstruct = 'DELIVER IN PERSON' AND l_shipmode IN ('AIR', 'AIR REG')").
		probe(parts, `l_partkey = p_partkey AND (p_brand = 'Brand#12' AND l_quantity BETWEEN 1 AND 11 OR
			p_brand = 'Brand#23' AND l_quantity BETWEEN 10 AND 20 OR p_brand = 'Brand#34' AND l_quantity BETWEEN 20 AND 30)`).
		then("sum("+volume+")", "")
}

func q20(c catalog) rel {
	offers := c.scan("partsupp", "ps_partkey ps_suppkey ps_availqty", "").
		join(semi, c.scan("part", "p_partkey", "p_name LIKE 'forest%'"), "ps_partkey = p_partkey")
	plenty := c.scan("lineitem", "l_partkey l_suppkey l_quantity", during("l_shipdate", "1994-01-01", "1995-01-01")).
		then("l_partkey, l_suppkey, sum(l_quantity) AS shipped", "GROUP BY 1, 2").
		probe(offers, "l_partkey = ps_partkey AND l_suppkey = ps_suppkey AND ps_availqty > 0.5 * shipped")
	return c.suppliersOf("CANADA", "s_name s_address").join(semiHoldLeft, plenty, "s_suppkey = ps_suppkey").then("s_name, s_address", "ORDER BY 1")
}

func q21(c catalog) rel {
	late := c.scan("lineitem", "l_orderkey l_suppkey", "l_receiptdate > l_commitdate")
	const byAnother = "l_orderkey = other_order AND l_suppkey <> other_supplier"
	return c.scan("orders", "o_orderkey", "o_orderstatus = 'F'").
		probe(late.probe(c.suppliersOf("SAUDI ARABIA", "s_name"), "l_suppkey = s_suppkey"), "o_orderkey = l_orderkey").
		join(antiHoldLeft, late.as("other_order other_supplier"), byAnother).
		join(semiHoldLeft, c.scan("lineitem", "l_orderkey l_suppkey", "").as("other_order other_supplier"), byAnother).
		then("s_name, count(*)", "GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100")
}

func q22(c catalog) rel {
	customers := c.scan("customer", "c_custkey c_phone c_acctbal", "c_acctbal > 0 AND substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')").
		then("c_custkey, substring(c_phone FROM 1 FOR 2) AS code, c_acctbal", "")
	return customers.probe(customers.then("avg(c_acctbal) AS mean", ""), "c_acctbal > mean").
		join(antiHoldLeft, c.scan("orders", "o_custkey", ""), "c_custkey = o_custkey").
		then("code, count(*), sum(c_acctbal)", "GROUP BY 1 ORDER BY 1")
}
