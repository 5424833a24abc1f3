"""Files as other programs write them: read rightly, or refused with advice that leads to the right graph."""

import re
import shlex

import pytest

CHAIN = [("1", "2"), ("2", "3")]


def advice(error, pattern):
    """The options that the message spells out."""
    return shlex.split(re.search(pattern, error).group())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1::2::5::978000000\n2::3::3::978000060\n", "--columns src,dst,weight,time"),
        ("src::dst\n1::2\n2::3\n", ""),
        ("1\x012\n2\x013\n", ""),
        ("1 2 {}\n2 3 {}\n", ""),
        ("1,2,{}\n2,3,{}\n", ""),
        ("% asym unweighted\n% 2 3 3\n1 2 \n2\t3\n", ""),
        ("#script.py -x\n# GMT\n3\n1 2\n2 3\n", "--columns src,dst*"),
        ("1,2,,\n2,3,,\n", "--columns src,dst*"),
        ("src,dst\n1,2.0\n2.00,3\n", "--ids integers"),
    ],
)
def test_edges_of_other_programs(load, text, options):
    assert (load(*options.split(), edges=text).pairs(), load.log) == (CHAIN, "")


def test_double_colons_leave_quotes_commas_and_colons_in_a_title(load):
    movies = '1::"Cats": Live, The (1998)::Drama|War\n2::::War\n'
    graph = load("--columns", "id,title,label", nodes=movies, edges="1::2\n")
    assert graph.values("title") == {"1": b'"Cats": Live, The (1998)', "2": None}
    assert graph.values("label") == {"1": ("Drama", "War"), "2": ("War",)}


def test_networkx_weights_are_read_and_other_attributes_refused(load):
    assert "to_pandas_edgelist" in load.error(edges="0 1 {'weight': 3, 'color': 'red'}\n")
    graph = load(edges="0 1 {'weight': 3}\n1 2 {'weight': np.float64(1.5)}\n2 3 {}\n")
    assert sorted((edge.src, edge.weight) for edge in graph.edges) == [("0", 3), ("1", 1.5), ("2", 1)]


@pytest.mark.parametrize("options", ["", "--columns src,dst,weight", "--columns src,dst --skip_bad_rows"])
def test_an_adjacency_list_is_read_as_its_error_advises(load, options):
    text = "0 1 2\n1 2\n2 0 1 3\n3\n"
    error = load.error(*options.split(), edges=text)
    assert "--skip_bad_rows" not in error
    graph = load(*advice(error, r"--columns '\S+'"), edges=text)
    assert ["".join(pair) for pair in graph.pairs()] == ["01", "02", "12", "20", "21", "23"]


def test_lists_of_labels_are_read_as_their_error_advises(load):
    tables = {"nodes": "0 4 7\n1 4\n2 7 1 0\n3\n", "edges": "0 1\n"}
    graph = load(*advice(load.error(**tables), r"--columns '\S+'"), **tables)
    assert graph.values("label") == {"0": ("4", "7"), "1": ("4",), "2": ("0", "1", "7"), "3": None}


def test_each_end_of_an_adjacency_list_may_name_its_type(load):
    nodes = "--nodes", "u=" + load.file("u", "1\n"), "--nodes", "v=" + load.file("v", "1\n2\n")
    graph = load(*nodes, "--columns", "src,dst*", edges="u:1 v:1 v:2\n")
    assert graph.pairs() == [("u:1", "v:1"), ("u:1", "v:2")]


@pytest.mark.parametrize(("bad", "advised"), [(1, True), (5, True), (30, False)])
def test_skipping_is_advised_only_where_bad_rows_are_few(load, bad, advised):
    error = load.error(edges="src,dst,weight\n" + "1,2,-1\n" * bad + "1,2,1\n" * (100 - bad))
    assert "line 2, column 3 (weight)" in error
    assert ("--skip_bad_rows" in error) == advised


@pytest.mark.parametrize("options", ["", "--column userId:src --column movieId:dst"])
def test_users_and_movies_keep_their_own_ids(load, options):
    error = load.error(*options.split(), edges="userId,movieId,rating\n1,1,4\n1,2,3.5\n2,1,5\n2,3,2\n")
    graph = load(*advice(error, r"--edges .*"))
    assert sorted(graph.nodes) == ["movie:1", "movie:2", "movie:3", "user:1", "user:2"]


def ends(header):
    src, dst = header.split(",")
    return "--column", f"{src}:src", "--column", f"{dst}:dst"


@pytest.mark.parametrize(
    "header",
    [
        "account_id,device_id",
        "playlist_id,track_id",
        "uid,iid",
        "User-ID,ISBN",
        "USERID,TARGETID",
        "follower_id,artist_id",
        "from_user_id,to_shop_id",
        "user_idx,venue_idx",
    ],
)
def test_ids_of_different_nouns_are_refused_with_both_readings(load, header):
    text = f"{header}\n1,1\n1,2\n2,3\n3,1\n"
    error = load.error(*ends(header), edges=text)
    assert error.endswith(load.error(edges=text).partition(" may be ")[2])
    assert len(load(*advice(error, r"--edges .*")).nodes) == 6
    one_kind = re.search(r"(\S+=)FILE", error).group(1) + "edges.csv"
    assert len(load("--edges", one_kind, *ends(header)).nodes) == 3


@pytest.mark.parametrize(
    "header",
    [
        "source_id,target_id",
        "FromUserId,ToUserId",
        "sender_id,receiver_id",
        "follower_id,followee_id",
        "citing_id,cited_id",
        "paper_id,cited_paper_id",
        "parent_id,child_id",
        "post_id,parent_id",
        "user_id,friend_id",
        "user1_id,user2_id",
        "uid1,uid2",
        "gene_a_id,gene_b_id",
        "from_topic_id,to_topic_id",
        "topic_id,parent_topic_id",
        "employee_id,manager_id",
        "gene1,gene2",
        "sender,receiver",
        "u,v",
    ],
)
def test_ids_of_one_noun_are_one_kind(load, header):
    assert load(*ends(header), edges=f"{header}\n1,2\n2,3\n").pairs() == CHAIN


@pytest.mark.parametrize("text", ["who,what\n1,2\n", "payment_id,payer_id,payee_id\n7,1,2\n"])
def test_advice_on_unknown_headings_has_both_readings(load, text):
    error = load.error(edges=text)
    assert "one kind of node" in error and "--edges user:rates:item=FILE" in error


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("who,what\n1,1\n1,2\n", "--column who:src --column what:dst"),
        ("u,i\n1,1\n1,2\n", "--column u:src --column i:dst"),
        ("user,dst\n1,1\n1,2\n", "--column user:src"),
        ("who,what\n1,1.0\n1,2.0\n", "--column who:src --column what:dst --ids integers"),
        ("user,isbn\n1,1\n1,2X\n", "--column user:src --column isbn:dst"),
        ("who,what\n1,1\n1,2\n", "--header yes"),
        ("user,item,n\n1,1,5\n1,2,5\n", "--header yes --columns src,dst,weight"),
    ],
)
def test_no_way_of_naming_the_ends_merges_two_kinds(load, text, options):
    error = load.error(*options.split(), edges=text)
    if options.startswith("--column "):  # the advice has these
        options = re.sub(r"--column \S+", "", options)
    assert len(load(*options.split(), *advice(error, r"--edges .*")).nodes) == 3


@pytest.mark.parametrize(("header", "refused"), [("who,age", True), ("id,age", True), ("id,type", False)])
def test_only_a_table_with_types_shows_that_the_ends_share_ids(load, header, refused):
    tables = {"nodes": f"{header}\n1,30\n2,40\n", "edges": "who,what\n1,2\n"}
    done = load.run(
        *ends("who,what"), "--column", header.split(",")[0] + ":id", status=int(refused), **tables
    )
    assert ("two kinds of node" in done.stderr) == refused


def test_tables_of_edges_among_users_and_among_items_share_no_ids(load):
    friends, alike = (
        load.file("f", "user_id,friend_id\n1,2\n2,3\n"),
        load.file("a", "item1,item2\n1,3\n3,4\n"),
    )
    columns = *ends("user_id,friend_id"), *ends("item1,item2")
    assert "--edges TYPE:NAME:TYPE=FILE" in load.error("--edges", friends, alike, *columns)
    users = {"nodes": "user_id,age\n1,30\n3,40\n4,50\n"}
    assert "two kinds" in load.error("--edges", alike, *ends("item1,item2"), "--column=user_id:id", **users)
    assert len(load(f"--edges=u:knows:u={friends}", f"--edges=i:like:i={alike}", *columns).nodes) == 6


def test_tables_of_one_noun_share_their_ids(load):
    tables = {"nodes": "txId,fee\n1,5\n2,6\n3,7\n", "edges": "txId1,txId2\n1,2\n2,3\n"}
    assert load(*ends("txId1,txId2"), "--column=txId:id", **tables).pairs() == CHAIN


@pytest.mark.parametrize("header", ["V1,V2", "_c0,_c1", "column_0,column_1", "drug,disease", "TF,gene"])
@pytest.mark.parametrize("name", ["ENSG{:08}".format, lambda i: "ABCDEFGHIJKL"[: 3 + i % 9]])
def test_a_header_above_text_ids_is_no_edge(load, header, name):
    rows = "".join(f"{name(i)},{name(i * i + 1)}\n" for i in range(30))
    assert "--header yes" in load.error(edges=f"{header}\n{rows}")
    assert load("--header=yes", edges=f"{header}\n{rows}").pairs() == load(edges=rows).pairs()


def test_an_index_without_a_heading_is_no_adjacency_list(load):
    text = " 0 1\n0 1 2\n1 2 3\n"
    error = load.error(edges=text)
    assert "dst*" not in error
    options = *advice(error, r"--skip_rows \S+"), *advice(error, r"--columns ,\S+")
    assert load(*options, edges=text).pairs() == CHAIN


def test_a_list_of_columns_that_misses_its_table_is_named(load):
    error = load.error("--columns", "nodes=id,age", nodes="1,30\n", edges="1,1\n")
    assert "--columns nodes=id,age does not match" in error and "--columns nodes.csv=LIST" in error


def test_tables_of_accounts_and_devices_are_not_joined(load):
    a, d = load.file("a", "account_id,age\n1,30\n"), load.file("d", "device_id,year\n1,1990\n")
    columns = "--column", "account_id:id", "--column", "device_id:id"
    assert "the same TYPE" in load.error("--nodes", a, d, *columns, edges="1,1\n")
    assert len(load("--nodes", f"n={a}", "--nodes", f"n={d}", *columns, edges="1,1\n").nodes) == 1


def test_tables_of_users_and_movies_are_not_joined(load):
    nodes = load.file("u", "userId,age\n1,30\n"), load.file("m", "movieId,year\n1,1990\n")
    columns = "--column", "userId:id", "--column", "movieId:id"
    assert "--nodes TYPE=FILE" in load.error("--nodes", *nodes, *columns, edges="1,1\n")


def test_options_may_be_for_one_table(load):
    graph = load(
        *("--nodes", "user=" + load.file("u", "1|30|F\n2|41|M\n"), "--columns", "user=id,age,sex"),
        *("--nodes", "item=" + load.file("i", "a|b\n1|First\n2|Second\n"), "--columns", "i=id,title"),
        *("--edges", "user:rates:item=" + load.file("e", "9 9\n1\t2\t5\n2\t1\t3\n")),
        *("--columns", "src,dst,weight", "--header", "item=yes", "--skip_rows", "rates=1"),
    )
    assert graph.pairs() == [("user:1", "item:2"), ("user:2", "item:1")]
    assert (graph.values("age")["user:2"], graph.values("title")["item:1"]) == ((41,), b"First")


def test_one_name_may_be_an_id_and_an_end(load):
    graph = load(
        *("--nodes", "movie=" + load.file("m", "movieId,year\n1,1990\n2,1991\n")),
        *("--edges", "user:rates:movie=" + load.file("r", "userId,movieId\n1,2\n2,1\n")),
        *("--column", "movieId:id", "--column", "movieId:dst", "--column", "userId:src"),
    )
    assert (len(graph.nodes), graph.pairs()) == (4, [("user:1", "movie:2"), ("user:2", "movie:1")])


@pytest.mark.parametrize("option", ["--columns src,dst", "--header other=no", "--skip_rows x"])
def test_an_option_that_suits_no_table_is_refused(load, option):
    assert option in load.error(*option.split(), edges="src,dst\n1,2\n", status=2)


@pytest.mark.parametrize(
    ("text", "words", "option", "pairs"),
    [
        ("0,1\nash,elm\n", "pandas' numbers", "--header yes", [("ash", "elm")]),
        ("0\t1\n5\t6\n", "pandas' numbers", "--header no", [("0", "1"), ("5", "6")]),
        ("0,1\n0,1\n1,2\n", "pandas' numbers", "--header yes", [("0", "1"), ("1", "2")]),
        ("3 2\n1 2\n2 3\n", "may count the nodes", "--skip_rows 1", CHAIN),
        ("# a graph\n2 3\n1 2\n2 3\n", "may count the nodes", "--skip_rows 2", CHAIN),
        ("3 2\na b\nb c\n", "may count the nodes", "--skip_rows 1", [("a", "b"), ("b", "c")]),
        ("a b\n% c\n", "line 2 may be a comment", "--comments no", [("%", "c"), ("a", "b")]),
        ("##c\td\na\tb\n", "line 1 may be a comment", "--comments no", [("##c", "d"), ("a", "b")]),
        ("# edges\n# of the day\na b\n", "line 1 may be a comment", "--comments yes", [("a", "b")]),
        ("src,dst\na,b\n#c,#d,3\n", "line 3 may be a comment", "--comments yes", [("a", "b")]),
        ("src,dst\n2,2.0\n", '"2.0" looks like "2"', "--ids integers", [("2", "2")]),
        ("src,dst\n1.23457E+17,4\n", "saved as a float", "--ids text", [("1.23457E+17", "4")]),
        ("src,dst\n4,1e+05\n", "saved as a float", "--ids text", [("4", "1e+05")]),
        ("a\t1,2,3\n", "seems to be a list", "--ids text", [("a", "1,2,3")]),
        ("src,dst\nann,NULL\n", "a missing id", "--ids text", [("ann", "NULL")]),
        ("src,dst\nann,#N/A\n", "a missing id", "--ids text", [("ann", "#N/A")]),
        ("src,dst\na,b\nTotal,1\n\n", "a row of totals", "--ids text", [("Total", "1"), ("a", "b")]),
        ("Source,Target,Type\n1,2,Undirected\n", "one way", "--undirected", [("1", "2"), ("2", "1")]),
    ],
)
def test_what_can_mean_two_things_is_refused_until_an_option_decides(load, text, words, option, pairs):
    error = load.error(edges=text)
    assert words in error and option in error
    assert load(*option.split(), edges=text).pairs() == pairs


@pytest.mark.parametrize(
    ("options", "a", "b", "words", "remedy"),
    [
        ("--edges a --columns src,dst", "parent,child\n1,2\n2,3\n", "", "a, line 1", "--header yes"),
        ("--edges [ab]", "src,dst\n1,2\n", "one,other\n2,3\n", "b, line 1", "--header b=yes"),
        ("--edges a b --header yes", "x,y\n1,2\n", "2,3\n", "b, line 1", "--header b=no"),
        ("--edges a b --skip_rows 1", "Title\nsrc,dst\n1,2\n", "2,3\n2,3\n", "b, line 2", "--skip_rows b=1"),
    ],
)
def test_an_option_that_may_not_suit_a_table_is_refused(load, options, a, b, words, remedy):
    load.file("a", a), load.file("b", b)
    assert words in load.error(*options.split())
    assert load(*options.split(), *remedy.split()).pairs() == CHAIN


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *(("0,1\n1,2\n2,3\n".replace(",", delimiter), "") for delimiter in ",;\t "),
        (",0,1\n0,1,2\n1,2,3\n", "--columns n,src,dst"),
        ("0 1 2\n1 2 5\n2 3 5\n", "--columns src,dst,weight"),
        ("0 1\n1 2\n2 3\n", "--columns src,dst*"),
    ],
)
def test_column_numbers_above_sorted_edges_are_refused(load, text, options):
    assert "--header yes or --header no" in load.error(*options.split(), edges=text)
    assert load(*options.split(), "--header", "yes", edges=text).pairs() == CHAIN
    assert load(*options.split(), "--header", "no", edges=text).pairs() == [("0", "1"), *CHAIN]


@pytest.mark.parametrize(
    "text",
    ["# Nodes: 4\n0 1\n1 2\n2 3\n", "# FromNodeId\tToNodeId\n0\t1\n1\t2\n2\t3\n", "# edges\n0,1\n1,2\n2,3\n"],
)
def test_0_1_below_a_comment_is_an_edge(load, text):
    assert (load(edges=text).pairs(), load.log) == ([("0", "1"), *CHAIN], "")


@pytest.mark.parametrize("word", ["?", "unknown", "-"])
def test_a_word_among_numbered_classes_is_refused(load, word):
    tables = {"nodes": f"id,label\na,0\nb,1\nc,{word}\n", "edges": "a,b\n"}
    error = load.error(**tables)
    for pattern, label in (r"--missing_label \S+", None), (r"--label_kind \S+", word):
        assert load(*advice(error, pattern), **tables).values("label") == {"a": "0", "b": "1", "c": label}


def test_a_second_word_among_numbered_classes_is_refused_too(load):
    nodes = "id,label\na,0\nb,1\nc,?\nd,unknown\n"
    assert '"unknown" may be a class' in load.error("--missing_label", "?", nodes=nodes, edges="a,b\n")


@pytest.mark.parametrize("rows", ["a,t,cat\nb,t,dog\nc,t,7\n", "a,t,0\nb,t,1\nc,u,cat\n"])
def test_numbers_among_names_or_in_another_type_are_classes(load, rows):
    assert None not in load(nodes="id,type,label\n" + rows, edges="a,b\n").values("label").values()


@pytest.mark.parametrize("count", [3, 3000])
def test_a_line_that_counts_edges_listed_both_ways_is_refused(load, count):
    text = f"{count + 1} {count}\n" + "".join(f"{i} {i + 1}\n{i + 1} {i}\n" for i in range(count))
    assert "may count the nodes" in load.error(edges=text)
    assert len(load("--skip_rows", "1", edges=text).edges) == 2 * count
    assert len(load("--header", "no", edges=text).edges) == 2 * count + 1


def test_an_edge_above_twice_as_many_that_go_one_way_is_no_count(load):
    assert len(load(edges="4 3\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n").edges) == 7


def test_comments_among_numbers_are_counted(load):
    assert load(edges="src,dst\n1,2\n# 5,6\n#end\n2,3\n").pairs() == CHAIN
    assert "edges.csv: 2 comments among the rows" in load.summary["notes"]


def test_ids_that_match_nowhere_are_refused(load):
    assert "would add every one" in load.error("--add_missing_nodes", nodes="id,x\n007,1\n", edges="7,7\n")
    nodes = load.file("a", "id,x\n007,5\n"), load.file("b", "id,label\n7,x\n")
    assert "share no id" in load.error("--nodes", *nodes, edges="7,7\n")
    load.file("b", "id,x,label\n7,1,x\n")  # as a table of train nodes and one of test nodes
    assert (len(load("--nodes", *nodes, edges="7,7\n").nodes), load.log) == (2, "")


def test_konect_declares_two_kinds_of_node(load):
    graph = load(edges="% bip posweighted\n% 3 2 2\n1 1\t2 70\n1 2\t3 80\n2 1\t4 90\n")
    assert sorted(graph.nodes) == ["column:1", "column:2", "row:1", "row:2"]
    assert sorted((edge.weight, edge.time) for edge in graph.edges) == [(2, 70), (3, 80), (4, 90)]


@pytest.mark.parametrize("line", ["% sym unweighted", "# Undirected graph: amazon.ungraph.txt"])
def test_a_file_that_is_declared_undirected_is_so(load, line):
    assert "give --undirected" in load.error("--edges", load.file("e", "5 6\n"), edges=f"{line}\n1 2\n")
    assert load(edges=f"{line}\n1 2\n").pairs() == [("1", "2"), ("2", "1")]


@pytest.mark.parametrize(
    ("name", "given"),
    [("b._COPYING_", "out"), ("b._COPYING_", "out/b._COPYING_"), ("b.tmp", "out/*"), ("_temporary", "out")],
)
def test_a_folder_that_is_still_being_written_is_refused(load, name, given):
    (load.folder / "out").mkdir()
    load.file("out/a", "1,2\n"), load.file(f"out/{name}", "2,3\n3,")
    assert "wait for it" in load.error("--edges", given, "--skip_bad_rows")


def test_several_labels_of_neo4j_are_no_type(load):
    tables = {"nodes": "id:ID,:LABEL\nb1,Book\nb2,Book;Reprint\n", "edges": "b1,b2\n"}
    graph = load(*advice(load.error(**tables), r"--column \S+category"), **tables)
    assert {node.type for node in graph.nodes.values()} == {"node"}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('<?xml version="1.0"?>\n<graphml>\n', "GraphML"),
        ("graph [\n  node [\n", "GML"),
        ("digraph G {\na -> b\n}\n", "DOT"),
        ("*Vertices 2\n1 a\n2 b\n", "Pajek"),
        ('<urn:a> <urn:p> "x y" .\n', "N-Triples"),
        ("@prefix a: <urn:a> .\n", "Turtle"),
        ('{"nodes": [{"id": 1}]}\n', "JSON"),
        ('"_id","_labels","name","_start","_end","_type"\n', "APOC"),
    ],
)
def test_other_languages_are_refused_by_name(load, text, name):
    for option in "--edges", "--triples":
        error = load.error(option, load.file("g", text))
        assert name in error and "--skip_bad_rows" not in error
